"""The text of slurm.conf, which is the same on every node."""

import re
from collections.abc import Iterator, Sequence

from cluster_setup.core.inventory import Node
from cluster_setup.core.resources.file import text_of
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.core.survey.survey import short
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.hosts.names import hostnames
from cluster_setup.features.slurm.resources import HEALTH_CHECK
from cluster_setup.features.slurm.settings import SlurmSettings, enforces_accounting, has_accounting
from cluster_setup.features.slurm.survey import SLURM_CONF, SlurmFacts

TASK_PROLOG = "/etc/cluster-setup/slurm-task-prolog"
CONTROLLER_STATE = "/var/lib/slurm/slurmctld"
NODE_SPOOL = "/var/lib/slurm/slurmd"
LOGS = "/var/log/slurm"

_NODE_LINE = r"^NodeName={} .*"


def render(survey: Survey) -> str | None:
    """None until every target can say what hardware it has."""
    nodes = survey.roster(SLURM_CONF, _NODE_LINE, lambda node, facts: _node_line(survey, node, facts))
    if nodes is None:
        return None
    extra = survey.settings[SlurmSettings].slurm_extra
    replaced = {line.partition("=")[0].strip().lower() for line in extra}
    kinds = sorted(set(re.findall(r" Gres=(\w+)", "\n".join(nodes))))
    ours = _parameters(survey) | _for_devices(kinds) | _for_accounting(survey, kinds) | _for_health(survey)
    parameters = [f"{name}={value}" for name, value in ours.items() if name.lower() not in replaced]
    listed = {line.split()[0].removeprefix("NodeName=") for line in nodes}
    return text_of(
        "# Add your own lines with the setting slurm_extra.",
        *parameters,
        "",
        *nodes,
        "",
        *_partitions(survey, listed),
        *extra,
    )


def current(survey: Survey, parameter: str) -> str | None:
    match = re.search(rf"(?im)^{parameter}=([\w./-]+)", survey.head.files.get(SLURM_CONF, ""))
    return match[1] if match else None


def cluster_name(survey: Survey) -> str:
    """slurmctld will not start on the saved state of a cluster of another name."""
    chosen = re.search(r'(?im)^ClusterName\s*=\s*"?([\w.-]+)', "\n".join(survey.settings[SlurmSettings].slurm_extra))
    return chosen[1] if chosen else current(survey, "ClusterName") or "cluster"


def _parameters(survey: Survey) -> dict[str, str]:
    head = survey.cluster.head
    cgroups = _all_have_cgroups(survey)
    return {
        "ClusterName": cluster_name(survey),
        "SlurmctldHost": f"{short(hostnames(survey)[head.name])}({survey.head.address})",
        "SlurmUser": "slurm",
        "AuthType": "auth/munge",
        "StateSaveLocation": CONTROLLER_STATE,
        "SlurmdSpoolDir": NODE_SPOOL,
        "SlurmctldPidFile": "/run/slurmctld.pid",
        "SlurmdPidFile": "/run/slurmd.pid",
        "SlurmctldLogFile": f"{LOGS}/slurmctld.log",
        "SlurmdLogFile": f"{LOGS}/slurmd.log",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core",
        "ProctrackType": "proctrack/cgroup" if cgroups else "proctrack/linuxproc",
        "TaskPlugin": "task/affinity,task/cgroup" if cgroups else "task/none",
        "TaskProlog": TASK_PROLOG,
        "MpiDefault": "pmix",
        "ReturnToService": "2",
        "PropagateResourceLimitsExcept": "MEMLOCK,NOFILE",
    }


def _for_devices(kinds: Sequence[str]) -> dict[str, str]:
    # The devices' groups have other numbers on each node, and the head may lack them. So each node looks them up.
    return {"GresTypes": ",".join(kinds), "LaunchParameters": "disable_send_gids"} if kinds else {}


def _for_accounting(survey: Survey, kinds: Sequence[str]) -> dict[str, str]:
    """With no JobAcctGatherType, which must not change under running jobs."""
    parameters = {
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStorageHost": survey.head.address,
        "AccountingStorageTRES": ",".join(f"gres/{kind}" for kind in kinds),
        # It is how a portal blocks a user or an account.
        "AccountingStorageEnforce": "associations,limits,qos" if enforces_accounting(survey.cluster) else "",
    }
    return {name: value for name, value in parameters.items() if value and has_accounting(survey.cluster)}


def _for_health(survey: Survey) -> dict[str, str]:
    wanted = survey.settings[SlurmSettings].health_check
    return {"HealthCheckProgram": HEALTH_CHECK, "HealthCheckInterval": "120"} if wanted else {}


def _all_have_cgroups(survey: Survey) -> bool:
    answers = [facts[SlurmFacts].cgroups for node, facts in survey.present if facts[SlurmFacts].hardware]
    unasked = len(survey.present) < len(survey.cluster.nodes)
    return all(answers) and not (unasked and current(survey, "ProctrackType") == "proctrack/linuxproc")


def _node_line(survey: Survey, node: Node, facts: Facts) -> list[str] | None:
    if not survey.cluster.computes(node):
        return []
    if not facts[SlurmFacts].hardware:
        return None
    if facts[Stack].trouble:
        return survey.recall(SLURM_CONF, _NODE_LINE, node) or None
    hardware = {
        **facts[SlurmFacts].hardware,
        "RealMemory": _memory(survey, node, facts[SlurmFacts].hardware["RealMemory"]),
    }
    gres = [f"Gres={facts[Stack].gres}"] if facts[Stack].devices else []
    if node.name not in survey.targets:  # Its gres.conf stays as it is, and so must this.
        gres = re.findall(r"Gres=\S+", "".join(survey.recall(SLURM_CONF, _NODE_LINE, node)))
    where = f"NodeName={node.label} NodeHostname={short(hostnames(survey)[node.name])} NodeAddr={facts.address}"
    return [" ".join([where, *(f"{name}={value}" for name, value in hardware.items()), *gres])]


def _memory(survey: Survey, node: Node, megabytes: int) -> int:
    """Memory varies a little between boots, and Slurm drains a node that has less than claimed.

    So claim less, and stay with an earlier claim for as long as it is about right.
    """
    claims = re.findall(r"RealMemory=(\d+)", "".join(survey.recall(SLURM_CONF, _NODE_LINE, node)))
    return next((claim for claim in map(int, claims) if 0.9 <= claim / megabytes <= 0.98), int(megabytes * 0.95))


def _partitions(survey: Survey, listed: set[str]) -> Iterator[str]:
    cluster = survey.cluster
    default = cluster.settings[SlurmSettings].default_partition
    for name, partition in cluster.settings[SlurmSettings].slurm_partitions.items():
        labels = [cluster.by_name[node].label for node in partition.nodes]
        nodes = (",".join(label for label in labels if label in listed) or '""') if labels else "ALL"
        line = f"PartitionName={name} Nodes={nodes} Default={'YES' if name == default else 'NO'}"
        yield f"{line} MaxTime={partition.max_time} State=UP {partition.options or ''}".rstrip()
