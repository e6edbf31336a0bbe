"""`status`: the nodes, who holds their devices, the queue, how full the shares are, and any alerts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from cluster_setup.client import jobs, watched
from cluster_setup.client.description import Description
from cluster_setup.client.head import Head
from cluster_setup.client.monitoring.alerts import Alert, alerts_script, parse_alerts
from cluster_setup.client.slurm.jobs import SlurmJob, host_names, listing, parse_jobs
from cluster_setup.client.slurm.nodes import MAINTENANCE, SINFO, SlurmNode, parse_sinfo
from cluster_setup.client.table import table
from cluster_setup.client.watcher.history import History
from cluster_setup.core.names import fold
from cluster_setup.core.shell import lines, sh, sh_file
from cluster_setup.core.shell.sections import SECTION, sections


@dataclass(frozen=True)
class Holder:
    """A job's part of one node."""

    job: int
    user: str
    devices: int
    processors: int = 0
    device_indexes: tuple[int, ...] = ()
    """Slurm's numbers for those devices."""


@dataclass(frozen=True, kw_only=True)
class NodeStatus:
    name: str
    state: str
    reason: str | None = None
    responding: bool = True
    processors: int = 0
    free_processors: int = 0
    devices: int = 0
    free_devices: int = 0
    holders: tuple[Holder, ...] = ()


@dataclass(frozen=True)
class ShareStatus:
    """How full a share is. The sizes are None if it does not answer."""

    path: str
    size_bytes: int | None = None
    used_bytes: int | None = None
    free_bytes: int | None = None


@dataclass(frozen=True)
class Status:
    nodes: Sequence[NodeStatus]
    jobs: Sequence[SlurmJob]
    shares: Sequence[ShareStatus]
    histories: Mapping[int, History] = field(default_factory=dict)
    slurm_nodes: Mapping[str, SlurmNode] = field(default_factory=dict)
    alerts: Sequence[Alert] | None = None
    """None if there is no Prometheus to ask."""

    def as_json(self) -> dict[str, Any]:
        return {
            "nodes": [asdict(node) for node in self.nodes],
            "jobs": [jobs.as_json(job, self.histories.get(job.id, History())) for job in self.jobs],
            "shares": [asdict(share) for share in self.shares],
            "alerts": None if self.alerts is None else [asdict(alert) for alert in self.alerts],
        }

    def tables(self) -> dict[str, list[Sequence[object]]]:
        """Return the rows of each table, with its headings first."""
        alike = defaultdict(list)
        for node in self.nodes:
            alike[_node_cells(node)].append(node.name)
        header = ("NODES", "STATE", "FREE CPUS", "FREE DEVICES", "HELD BY", "")
        alerts: list[Sequence[object]] = [
            ("ALERT", "CAUSE"),
            *((alert.summary, alert.cause) for alert in self.alerts or ()),
        ]
        return {
            **({"alerts": alerts} if self.alerts else {}),
            "nodes": [header, *((fold(names), *cells) for cells, names in alike.items())],
            "jobs": jobs.rows(self.jobs, self.histories) if self.jobs else [("No job is running or waiting.",)],
            "shares": [("SHARE", "SIZE", "FREE", "FULL"), *map(_share_cells, self.shares)],
        }

    def as_text(self) -> str:
        return "\n\n".join(map(table, self.tables().values()))


def status(head: Head, with_alerts: bool = True) -> Status:
    description, alerts = head.description, alerts_script() if with_alerts else sh("")
    ask = sh_file(
        __name__, "status.sh", slurm=description.slurm, states=SINFO, shares=description.shares, alerts=alerts
    )
    output = head.ask(lines(listing(None) if description.slurm else SECTION, ask), jobs.SLURM_IS_DOWN)
    found = parse_status(output, description)
    return replace(found, histories=watched.histories(head, found.jobs))


def parse_status(output: str, description: Description) -> Status:
    parts = sections(output)
    alerts = parse_alerts(parts["alerts"])
    shares = [
        ShareStatus(path, *map(int, parts[f"share {index}"].split())) for index, path in enumerate(description.shares)
    ]
    if not description.slurm:
        labels = (description.nodes[name].label for name in description.computing)
        unknown = [NodeStatus(name=label, state="unknown", reason="there is no Slurm") for label in labels]
        return Status(unknown, [], shares, alerts=alerts)
    queue = [job for job in parse_jobs(output) if not job.is_over]
    slurm_nodes = parse_sinfo(parts["states"])
    nodes = _nodes(slurm_nodes, parts["sizes"], _holders(parts["holders"], queue))
    return Status(list(nodes), queue, shares, slurm_nodes=slurm_nodes, alerts=alerts)


def _nodes(
    slurm_nodes: Mapping[str, SlurmNode], listed: str, holders: Mapping[str, list[Holder]]
) -> Iterator[NodeStatus]:
    sizes = {name: rest for name, *rest in re.findall(r"(?m)^(\S+) \d+/(\d+)/\d+/(\d+) (\S+)", listed)}
    for name, node in slurm_nodes.items():
        idle, processors, gres = sizes.get(name, (0, 0, ""))
        held, is_open = tuple(holders.get(name, ())), not (node.is_faulty or node.is_set_aside)
        yield NodeStatus(
            name=name,
            state=re.sub(r"\W.*", "", node.state),
            reason=None if node.reason == "none" else node.reason.removeprefix(MAINTENANCE),
            responding="*" not in node.state,
            processors=int(processors),
            free_processors=int(idle) if is_open else 0,
            devices=_count(gres),
            free_devices=_count(gres) - sum(holder.devices for holder in held) if is_open else 0,
            holders=held,
        )


def _holders(details: str, queue: Sequence[SlurmJob]) -> dict[str, list[Holder]]:
    """Read each node's jobs from the output of `scontrol --details show jobs`."""
    running = {str(job.id): job for job in queue if job.state == "running"}
    holders = defaultdict(list)
    for id, text in re.findall(r"(?ms)^JobId=(\d+) (.*?)(?=^JobId=|\Z)", details):
        parts = re.findall(r"(?m)^ +Nodes=(\S+) CPU_IDs=(\S*).* GRES=(\S*)", text) if id in running else []
        for nodes, processors, gres in parts:
            indexes = _numbers(",".join(re.findall(r"IDX:([\d,-]+)", gres)))
            # A job that is ending keeps its details, but has only the nodes on which it has not ended yet.
            for node in (node for node in host_names(nodes) if node in running[id].nodes):
                holders[node].append(
                    Holder(int(id), running[id].user, _count(gres), len(_numbers(processors)), indexes)
                )
    return holders


def _count(gres: str) -> int:
    """Count the devices in a list such as gpu:a100:2(IDX:0-1). Before 21.08, a job's had only the numbers."""
    total = 0
    for entry, indexes in re.findall(r"([^,(]+)(?:\((?:IDX:([\d,-]+)|[^)]*)\))?", gres):
        stated = re.search(r":(\d+)$", entry)
        total += int(stated[1]) if stated else len(_numbers(indexes))
    return total


def _numbers(ranges: str) -> tuple[int, ...]:
    """List the numbers in ranges such as 0-3,8."""
    return tuple(int(name[1:]) for name in host_names(f"n[{ranges}]"))


def _node_cells(node: NodeStatus) -> tuple[str, ...]:
    held = (f"{each.user} (job {each.job}{f': {each.devices}' if each.devices else ''})" for each in node.holders)
    return (
        node.state + ("" if node.responding else ", silent"),
        f"{node.free_processors} of {node.processors}" if node.processors else "-",
        f"{node.free_devices} of {node.devices}" if node.devices else "-",
        ", ".join(held),
        node.reason or "",
    )


def _share_cells(share: ShareStatus) -> tuple[str, ...]:
    if share.size_bytes is None or share.used_bytes is None or share.free_bytes is None:
        return share.path, "-", "-", "it does not answer"
    full = share.used_bytes / max(1, share.used_bytes + share.free_bytes)
    return share.path, f"{share.size_bytes / 1e9:,.1f} GB", f"{share.free_bytes / 1e9:,.1f} GB", f"{full:.0%}"
