"""What the SCOW portal and its Slurm adapter need on the head: a login to read the database, and their configs."""

import re
from collections.abc import Iterator
from typing import Any

from cluster_setup.core.resources.file import HEADER, File
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.results import Finding
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.core.survey import Survey
from cluster_setup.features.scow.settings import Scow, ScowSettings, uses_scow
from cluster_setup.features.shares.settings import shares_of
from cluster_setup.features.slurm.accounting import DATABASE
from cluster_setup.features.slurm.build import PREFIX
from cluster_setup.features.slurm.conf import cluster_name
from cluster_setup.features.slurm.database import HOST, PASSWORD, PORT, DatabaseLogin, FileWithPassword
from cluster_setup.features.slurm.hooks import ENFORCED_ACCOUNTING
from cluster_setup.features.slurm.settings import SlurmSettings
from cluster_setup.features.slurm.survey import SlurmFacts
from cluster_setup.features.ssh.hooks import OUTSIDE_KEYS
from cluster_setup.features.users.homes import home_of

_CONFIGS = "/etc/cluster-setup/scow"
_ADAPTER_PORT = 8972
_OLDEST_SLURM = (21, 8, 4)
_NAME = r"[a-z0-9_]+"


def _yaml(content: dict[str, Any]) -> str:
    import yaml  # Imported late, since it is slow to load.

    return f"{HEADER}\n{yaml.safe_dump(content, sort_keys=False, allow_unicode=True)}"


def _portal(context: NodeContext, scow: Scow, name: str) -> Iterator[Resource]:
    address, port = scow.address or context.facts.address, context.facts.ssh_port
    cluster = {
        "displayName": scow.display_name or name,
        "adapterUrl": f"{address}:{_ADAPTER_PORT}",
        "loginNodes": [{"name": context.node.label, "address": address if port == 22 else f"{address}:{port}"}],
    }
    yield File(f"{_CONFIGS}/portal/config/clusters/{name}.yml", _yaml(cluster))
    yield File(f"{_CONFIGS}/portal/config/auth.yml", _yaml({"authType": "ssh"}))


def _adapter(context: NodeContext, name: str) -> Iterator[Resource]:
    settings = context.settings[SlurmSettings]
    # The adapter only reads the tables. It makes its changes with sacctmgr.
    login = DatabaseLogin("cluster_scow", DATABASE, "SELECT", context.distro.mariadb_client, over_tcp=True)
    config = {
        "log": {"level": "info"},
        "mysql": {
            "host": HOST,
            "port": PORT,
            "user": login.name,
            "password": PASSWORD,
            "dbname": DATABASE,
            "clustername": name,
            "databaseencode": "latin1",
        },
        # Some releases of the adapter read `addr`, and some `port`.
        "service": {"addr": f"0.0.0.0:{_ADAPTER_PORT}", "port": _ADAPTER_PORT},
        "slurm": {"defaultqos": "normal", "slurmpath": PREFIX if settings.slurm_source else "/usr"},
        "modulepath": {"path": "/dev/null"},
        "partitiondesc": [{"name": partition, "desc": partition} for partition in settings.slurm_partitions],
    }
    yield login
    yield FileWithPassword(f"{_CONFIGS}/adapter/config/config.yaml", _yaml(config), login)


def _configure(context: NodeContext) -> Iterator[Resource]:
    if context.is_head and (scow := context.settings[ScowSettings].scow):
        name = cluster_name(context.survey).lower()
        yield from _portal(context, scow, name)
        yield from _adapter(context, name)


def _preflight(survey: Survey) -> Iterator[Finding]:
    """Report what SCOW cannot work with: the cluster's name, an old Slurm, users' names, and squashed homes."""
    cluster = survey.cluster
    if cluster.head.name not in survey.facts:
        return
    head, nodes = NodeContext(survey, cluster.head), (cluster.head.name,)
    if not re.fullmatch(_NAME, name := cluster_name(survey).lower()):
        cause = f"SCOW's adapter cannot query a cluster that is called {name}"
        fix = "Set a ClusterName of letters, digits and _ in `slurm_extra`. Slurm loses its jobs when the name changes."
        yield Finding(id="scow-cluster-name", nodes=nodes, cause=cause, fix=fix)
    version = head.facts[SlurmFacts].version
    numbers = tuple(map(int, re.findall(r"\d+", version)))
    if numbers and numbers < _OLDEST_SLURM and not cluster.settings[SlurmSettings].slurm_source:
        cause = f"the node's Slurm, {version}, is older than the 21.08.4 that SCOW needs"
        yield Finding(id="scow-slurm-version", nodes=nodes, cause=cause, fix="Build a later one with `slurm_source`.")
    users = [user for user in cluster.logins if user != "root"]
    if unfit := [user for user in users if not re.fullmatch(_NAME, user)]:
        cause = f"SCOW does not accept the name of {', '.join(unfit)}"
        fix = "Only users whose names are of a-z, 0-9 and _ can be added to the portal."
        yield Finding(id="scow-user-name", severity="warning", nodes=nodes, cause=cause, fix=fix)
    for path in dict.fromkeys(filter(None, (cluster.share_of(home_of(head, user)) for user in users))):
        share = shares_of(cluster)[path]
        if share.root_squash and share.server != cluster.head.name:
            cause = f"root is squashed in {path}, so SCOW cannot add its key to the homes there"
            fix = "Add the portal's public key to each user's authorized_keys, as with the user's `ssh_keys`."
            yield Finding(id="scow-root-squash", severity="warning", nodes=nodes, cause=cause, fix=fix)


def _portal_key(context: NodeContext) -> Iterator[tuple[str, str]]:
    if context.is_head and (scow := context.settings[ScowSettings].scow):
        yield "root", scow.key_line


STAGE = Stage("scow", (_configure,), lambda context: ["sudo"] if context.is_head else [], _preflight)
HOOKS = (OUTSIDE_KEYS.add(_portal_key), ENFORCED_ACCOUNTING.add(lambda cluster: ["scow"] if uses_scow(cluster) else []))
