"""Job accounting, a part of the stage slurm: slurmdbd and MariaDB, on the head."""

from collections.abc import Iterator

from cluster_setup.core.resources.file import HEADER, text_of
from cluster_setup.core.resources.resource import Ensure, Resource
from cluster_setup.core.resources.service import Service, service
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.stage import NodeContext, head_outside_limit
from cluster_setup.core.survey import Survey
from cluster_setup.features.slurm import conf, database, source
from cluster_setup.features.slurm.abilities import current_value
from cluster_setup.features.slurm.database import PASSWORD, DatabaseLogin, FileWithPassword
from cluster_setup.features.slurm.obstacles import PORTS, obstacles_to
from cluster_setup.features.slurm.resources import SLURMDBD_CONF, AccountingRecord, NoForeignSlurmdbd
from cluster_setup.features.slurm.settings import (
    SlurmNodeSettings,
    SlurmSettings,
    enforces_accounting,
    has_accounting,
    uses_slurm,
)
from cluster_setup.features.slurm.survey import SLURM_CONF, runs_our_slurm

DATABASE = "slurm_acct_db"
ACCOUNT = "cluster_setup"
"""The Slurm account of job users who have no other."""

_UNIT = (
    "Restart=on-failure",
    "RestartSec=5",
    "[Unit]",
    f"After=munge.service {database.UNIT}.service",
    "Before=slurmctld.service",
)
# slurmdbd opens its port once the tables are in order.
_READY = sh("ss -Htln sport = :{port} | grep .", port=PORTS["slurmdbd"])


def _runs_slurmdbd(context: NodeContext) -> bool:
    return context.is_head and has_accounting(context.cluster)


def _login(context: NodeContext) -> DatabaseLogin:
    """Return slurmdbd's database login. The usual name, slurm, may be in use with another password."""
    return DatabaseLogin("cluster_slurmdbd", DATABASE, "ALL PRIVILEGES", context.distro.mariadb_client)


def packages(context: NodeContext) -> Iterator[str]:
    """Yield the packages that accounting needs on this node."""
    if _runs_slurmdbd(context):
        yield from context.distro.packages["mariadb"]
        custom_packages = context.node.settings[SlurmNodeSettings].slurm_packages
        if not (context.settings[SlurmSettings].slurm_source or custom_packages):
            yield from context.distro.packages["slurm-accounting"]


def serve(context: NodeContext) -> Iterator[Resource]:
    """Run MariaDB and slurmdbd on the head. Where accounting is not wanted, stop a slurmdbd that we configured."""
    if not _runs_slurmdbd(context):
        if uses_slurm(context.cluster) and runs_our_slurm(context.facts):
            yield Ensure(
                "stop and disable slurmdbd",
                test=sh(
                    "! grep -qsxF {header} {conf} || "
                    "{ ! systemctl is-active slurmdbd && ! systemctl is-enabled slurmdbd 2>/dev/null; }",
                    header=HEADER,
                    conf=SLURMDBD_CONF,
                ),
                fix=sh("systemctl disable --quiet --now slurmdbd"),
            )
        return
    if "slurm" not in context.survey.take_over:
        yield NoForeignSlurmdbd()
    login = _login(context)
    yield Service(database.UNIT)
    yield login
    text = text_of(
        "AuthType=auth/munge",
        "DbdHost=localhost",
        "SlurmUser=slurm",
        f"LogFile={conf.LOGS}/slurmdbd.log",
        "PidFile=/run/slurmdbd.pid",
        "StorageType=accounting_storage/mysql",
        "StorageHost=localhost",
        f"StorageLoc={DATABASE}",
        f"StorageUser={login.name}",
        f"StoragePass={PASSWORD}",
    )
    yield FileWithPassword(SLURMDBD_CONF, text, login, owner="slurm")
    yield from service(
        "slurmdbd",
        [SLURMDBD_CONF, *source.watched_files(context)],
        _READY,
        context.distro.old_systemd,
        _UNIT,
        stopped_by=obstacles_to("slurmdbd", context),
    )


def is_listed(entry: str, *query: str) -> Shell:
    """Return a shell test of whether sacctmgr's query shows the entry.

    The test first looks at slurm.conf: without accounting there, sacctmgr has no daemon to ask.
    """
    return sh(
        """{ grep -qs accounting_storage/slurmdbd {conf} &&
        timeout $((10 * PACE)) sacctmgr --noheader --parsable2 show {query} 2>/dev/null |
        tr , '\\n' | grep -ixF {entry}; }""",
        conf=SLURM_CONF,
        query=query,
        entry=entry,
    )


def _associations(context: NodeContext, name: str) -> Iterator[Resource]:
    """Add the cluster and its users to the database. Once associations are enforced, a user needs one to run jobs."""
    yield AccountingRecord(
        f"add the cluster {name} to the accounting database",
        test=is_listed(name, "cluster", name, "format=cluster"),
        fix=sh("sacctmgr --immediate add cluster {name}", name=name),
    )
    for user in context.cluster.job_users:
        test = is_listed(user, "associations", f"cluster={name}", "format=user")
        yield AccountingRecord(f"add {user} to the Slurm account {ACCOUNT}", test, fix=add_to_account(user, name))


def add_to_account(user: str, cluster: str) -> Shell:
    """Return a script that gives the user an association with our account."""
    return sh(
        """{has_account} || sacctmgr --immediate add account {account} {cluster}
        sacctmgr --immediate add user name={user} account={account} {cluster}""",
        has_account=is_listed(ACCOUNT, "associations", f"cluster={cluster}", "format=account"),
        account=ACCOUNT,
        cluster=f"cluster={cluster}",
        user=user,
    )


def enrol(context: NodeContext) -> Iterator[Resource]:
    """Bring the accounting database and the controller's saved state into line, before slurmctld starts."""
    if not _runs_slurmdbd(context):
        return
    name = conf.cluster_name(context.survey).lower()
    if enforces_accounting(context.cluster) or context.settings[SlurmSettings].extra_value("AccountingStorageEnforce"):
        yield from _associations(context, name)
    # Since 24.11 a controller without a database picks a cluster ID, and will not start if the database picks another.
    saved = f"{conf.CONTROLLER_STATE}/clustername"
    recorded = _login(context).query(f"SELECT id FROM {DATABASE}.cluster_table WHERE name = '{name}'")
    yield AccountingRecord(
        "have slurmctld take the cluster's number from the database",
        test=sh(
            """! own=$(cut -sd '|' -f 2 {saved} 2>/dev/null) || [ -z "$own" ] || [ "$own" = "$({recorded})" ]""",
            saved=saved,
            recorded=recorded,
        ),
        fix=sh("sed -i 's/|.*//' {saved}", saved=saved),
        user="slurm",  # The directory is that user's.
        test_user="root",
    )


def preflight(survey: Survey) -> Iterator[Finding]:
    """Refuse to turn on accounting while the head is outside --limit.

    The head's slurm.conf would be updated all the same, and slurmctld would not start without slurmdbd.
    """
    cluster, head = survey.cluster, survey.cluster.head.name
    needed = {
        "AccountingStorageType": has_accounting(cluster),
        "AccountingStorageEnforce": enforces_accounting(cluster),
    }
    lacking = any(wanted and not current_value(survey, name) for name, wanted in needed.items())
    if lacking and head in survey.facts and head not in survey.targets:
        yield head_outside_limit(survey, "accounting has yet to be set up on it")
