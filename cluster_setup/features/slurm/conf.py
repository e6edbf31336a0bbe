"""The text of slurm.conf, which is the same on every node."""

import re
from collections.abc import Iterator, Sequence

from cluster_setup.client.slurm.jobs import COMPLETED_JOBS
from cluster_setup.core.inventory import Node
from cluster_setup.core.resources.file import text_of
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.core.survey.survey import short_name
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.hosts.names import hostnames
from cluster_setup.features.slurm.abilities import binds_cores, current_value, has_cgroups, has_pmix
from cluster_setup.features.slurm.hooks import CONF_PARAMETERS, PARTITION_OPTIONS
from cluster_setup.features.slurm.resources import HEALTH_CHECK
from cluster_setup.features.slurm.settings import SlurmSettings, enforces_accounting, has_accounting
from cluster_setup.features.slurm.survey import SLURM_CONF, SlurmFacts

TASK_PROLOG = "/etc/cluster-setup/slurm-task-prolog"
CONTROLLER_STATE = "/var/lib/slurm/slurmctld"
NODE_SPOOL = "/var/lib/slurm/slurmd"
LOGS = "/var/log/slurm"

_NODE_LINE = r"^NodeName={} .*"


def render(survey: Survey) -> str | None:
    """Return the text of slurm.conf, or None until every target has reported its hardware."""
    if (nodes := node_lines(survey)) is None:
        return None
    extra = survey.settings[SlurmSettings].slurm_extra
    replaced = {line.partition("=")[0].strip().lower() for line in extra}
    kinds = device_kinds(survey)
    ours = _parameters(survey) | _for_devices(kinds) | _for_accounting(survey, kinds) | _for_health(survey)
    ours |= _for_history(replaced) | _for_preemption(replaced) | dict(CONF_PARAMETERS.gather(survey))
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


def node_lines(survey: Survey) -> tuple[str, ...] | None:
    """Return the NodeName lines, or None until every target has reported its hardware."""
    return survey.roster(SLURM_CONF, _NODE_LINE, lambda node, facts: _node_line(survey, node, facts))


def device_kinds(survey: Survey) -> list[str]:
    """Return Slurm's names for the kinds of device that the nodes have."""
    return sorted(set(re.findall(r" Gres=(\w+)", "\n".join(node_lines(survey) or ()))))


def cluster_name(survey: Survey) -> str:
    """Return the name in `slurm_extra`, or else the present one: slurmctld refuses state saved under another name."""
    chosen = re.search(r'(?im)^ClusterName\s*=\s*"?([\w.-]+)', "\n".join(survey.settings[SlurmSettings].slurm_extra))
    return chosen[1] if chosen else current_value(survey, "ClusterName") or "cluster"


def _parameters(survey: Survey) -> dict[str, str]:
    head = survey.cluster.head
    cgroups = has_cgroups(survey)
    task_plugins = {"task/affinity": binds_cores(survey), "task/cgroup": cgroups}
    return {
        "ClusterName": cluster_name(survey),
        "SlurmctldHost": f"{short_name(hostnames(survey)[head.name])}({survey.head.address})",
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
        "TaskPlugin": ",".join(name for name, works in task_plugins.items() if works) or "task/none",
        "TaskProlog": TASK_PROLOG,
        "MpiDefault": "pmix" if has_pmix(survey) else "none",
        "ReturnToService": "2",
        "PropagateResourceLimitsExcept": "MEMLOCK,NOFILE",
    }


def _for_devices(kinds: Sequence[str]) -> dict[str, str]:
    # The GIDs of the devices' groups differ between nodes, and the head may lack them. So each node looks them up.
    return {"GresTypes": ",".join(kinds), "LaunchParameters": "disable_send_gids"} if kinds else {}


def _for_accounting(survey: Survey, kinds: Sequence[str]) -> dict[str, str]:
    """Return accounting's parameters. JobAcctGatherType is left out, since it must not change under running jobs."""
    parameters = {
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStorageHost": survey.head.address,
        "AccountingStorageTRES": ",".join(f"gres/{kind}" for kind in kinds),
        # This is how a portal blocks a user or an account.
        "AccountingStorageEnforce": "associations,limits,qos" if enforces_accounting(survey.cluster) else "",
    }
    return {name: value for name, value in parameters.items() if value and has_accounting(survey.cluster)}


def _for_health(survey: Survey) -> dict[str, str]:
    wanted = survey.settings[SlurmSettings].health_check
    return {"HealthCheckProgram": HEALTH_CHECK, "HealthCheckInterval": "120"} if wanted else {}


def _for_history(replaced: set[str]) -> dict[str, str]:
    """Return the parameters that list completed jobs for all to read, unless the site lists or hides jobs itself."""
    is_sites = not replaced.isdisjoint(("jobcomptype", "jobcomploc", "privatedata"))
    return {} if is_sites else {"JobCompType": "jobcomp/filetxt", "JobCompLoc": COMPLETED_JOBS}


def _for_preemption(replaced: set[str]) -> dict[str, str]:
    """Return the parameter that gives a preempted job of `run --signal` time to save, if the site preempts jobs."""
    return {"SlurmctldParameters": "preempt_send_user_signal"} if "preempttype" in replaced else {}


def _node_line(survey: Survey, node: Node, facts: Facts) -> list[str] | None:
    """Return the node's NodeName line in a list: empty if it does not compute, None if its hardware is unknown."""
    if not survey.cluster.computes(node):
        return []
    reported, stack = facts[SlurmFacts].hardware, facts[Stack]
    if not reported:
        return None
    if stack.trouble:
        return survey.recorded_entries(SLURM_CONF, _NODE_LINE, node) or None
    hardware = {**reported, "RealMemory": _real_memory(survey, node, reported["RealMemory"])}
    gres = [f"Gres={stack.gres}"] if stack.devices else []
    if node.name not in survey.targets:  # Its gres.conf stays as it is, and so must this.
        gres = re.findall(r"Gres=\S+", "".join(survey.recorded_entries(SLURM_CONF, _NODE_LINE, node)))
    where = f"NodeName={node.label} NodeHostname={short_name(hostnames(survey)[node.name])} NodeAddr={facts.address}"
    return [" ".join([where, *(f"{name}={value}" for name, value in hardware.items()), *gres])]


def _real_memory(survey: Survey, node: Node, megabytes: int) -> int:
    """Return the RealMemory to claim: a little less than the node has, or the earlier claim while that is near.

    Memory varies a little between boots, and Slurm drains a node that has less than is claimed.
    """
    claims = re.findall(r"RealMemory=(\d+)", "".join(survey.recorded_entries(SLURM_CONF, _NODE_LINE, node)))
    return next((claim for claim in map(int, claims) if 0.9 <= claim / megabytes <= 0.98), int(megabytes * 0.95))


def _partitions(survey: Survey, listed: set[str]) -> Iterator[str]:
    """Yield the PartitionName lines. They may name only nodes in `listed`, which have a NodeName line."""
    settings = survey.settings[SlurmSettings]
    default = settings.default_partition
    for name, partition in settings.slurm_partitions.items():
        labels = [survey.cluster.by_name[node].label for node in partition.nodes]
        nodes = (",".join(label for label in labels if label in listed) or '""') if labels else "ALL"
        line = f"PartitionName={name} Nodes={nodes} Default={'YES' if name == default else 'NO'}"
        options = partition.options or ""
        others = (
            each for each in PARTITION_OPTIONS.gather(survey) if each.partition("=")[0].lower() not in options.lower()
        )
        yield " ".join([line, f"MaxTime={partition.max_time}", "State=UP", *others, options]).rstrip()
