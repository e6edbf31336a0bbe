"""The part of the stage slurm that records jobs: slurmdbd and MariaDB, on the head."""

from collections.abc import Iterator

from cluster_setup.core.resources.file import HEADER, text_of
from cluster_setup.core.resources.resource import Ensure, Resource
from cluster_setup.core.resources.service import Service, service
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.stage import NodeContext, head_outside_limit
from cluster_setup.core.survey import Survey
from cluster_setup.features.slurm import conf, database, source
from cluster_setup.features.slurm.database import PASSWORD, DatabaseLogin, FileWithPassword
from cluster_setup.features.slurm.resources import SLURMDBD_CONF, NoForeignSlurmdbd, Recorded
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
"""For the job users that have none."""

_UNIT = (
    "Restart=on-failure",
    "RestartSec=5",
    "[Unit]",
    f"After=munge.service {database.UNIT}.service",
    "Before=slurmctld.service",
)
# It opens its port once the tables are in order.
_READY = sh("ss -Htln sport = :6819 | grep .")


def _serves(context: NodeContext) -> bool:
    return context.is_head and has_accounting(context.cluster)


def _login(context: NodeContext) -> DatabaseLogin:
    """Not the usual name, slurm, which may be in use with another password."""
    return DatabaseLogin("cluster_slurmdbd", DATABASE, "ALL PRIVILEGES", context.distro.mariadb_client)


def packages(context: NodeContext) -> Iterator[str]:
    if _serves(context):
        yield from context.distro.packages["mariadb"]
        if not (
            context.settings[SlurmSettings].slurm_source or context.node.settings[SlurmNodeSettings].slurm_packages
        ):
            yield from context.distro.packages["slurm-accounting"]


def serve(context: NodeContext) -> Iterator[Resource]:
    if not _serves(context):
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
    yield from service("slurmdbd", [SLURMDBD_CONF, *source.loaded(context)], _READY, context.distro.old_systemd, _UNIT)


def _listed(entry: str, *query: str) -> Shell:
    """A test of whether the query shows the entry. Without accounting in its slurm.conf, sacctmgr has nobody to ask."""
    return sh(
        """{ grep -qs accounting_storage/slurmdbd {conf} &&
        timeout $((10 * PACE)) sacctmgr --noheader --parsable2 show {query} 2>/dev/null | grep -ixF {entry}; }""",
        conf=SLURM_CONF,
        query=query,
        entry=entry,
    )


def _associations(context: NodeContext, name: str) -> Iterator[Resource]:
    """The portal needs them enforced, and from then on Slurm refuses the jobs of a user who has none."""
    yield Recorded(
        f"add the cluster {name} to the accounting database",
        test=_listed(name, "cluster", name, "format=cluster"),
        fix=sh("sacctmgr --immediate add cluster {name}", name=name),
    )
    cluster = f"cluster={name}"
    for user in (user for user in context.cluster.logins if user != "root"):
        yield Recorded(
            f"add {user} to the Slurm account {ACCOUNT}",
            test=_listed(user, "associations", cluster, "format=user"),
            fix=sh(
                """{has_account} || sacctmgr --immediate add account {account} {cluster}
                sacctmgr --immediate add user name={user} account={account} {cluster}""",
                has_account=_listed(ACCOUNT, "associations", cluster, "format=account"),
                account=ACCOUNT,
                cluster=cluster,
                user=user,
            ),
        )


def enrol(context: NodeContext) -> Iterator[Resource]:
    """What the database must have before slurmctld starts on it."""
    if not _serves(context):
        return
    name = conf.cluster_name(context.survey).lower()
    if enforces_accounting(context.cluster):
        yield from _associations(context, name)
    # Since 24.11 a controller without a database draws a number, and will not start if the database draws another.
    saved = f"{conf.CONTROLLER_STATE}/clustername"
    recorded = _login(context).query(f"SELECT id FROM {DATABASE}.cluster_table WHERE name = '{name}'")
    yield Recorded(
        "have slurmctld take the cluster's number from the database",
        test=sh(
            """! own=$(cut -sd '|' -f 2 {saved} 2>/dev/null) || [ -z "$own" ] || [ "$own" = "$({recorded})" ]""",
            saved=saved,
            recorded=recorded,
        ),
        fix=sh("sed -i 's/|.*//' {saved}", saved=saved),
        user="slurm",  # The directory is that user's.
        tester="root",
    )


def obstacles(survey: Survey) -> Iterator[Finding]:
    """slurm.conf is kept current outside the limit too, and slurmctld would not start on it."""
    cluster, head = survey.cluster, survey.cluster.head.name
    needed = {
        "AccountingStorageType": has_accounting(cluster),
        "AccountingStorageEnforce": enforces_accounting(cluster),
    }
    lacking = any(wanted and not conf.current(survey, name) for name, wanted in needed.items())
    if lacking and head in survey.facts and head not in survey.targets:
        yield head_outside_limit(survey, "accounting has yet to be set up on it")
