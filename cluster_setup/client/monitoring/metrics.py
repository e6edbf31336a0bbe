"""Slurm's nodes and queue as metrics, in Prometheus's text format. They are what `status` shows."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from cluster_setup.client import watched
from cluster_setup.client.head import OwnLogin
from cluster_setup.client.monitoring import SCRAPE_SECONDS
from cluster_setup.client.slurm.jobs import SlurmJob
from cluster_setup.client.status import Status, status
from cluster_setup.client.watcher.history import History
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import Shell
from cluster_setup.core.text import printable


def keep_current(path: Path) -> NoReturn:
    """Write the metrics again and again. While Slurm does not answer, its last answer stands, or alerts would flap."""
    known: list[str] = []
    while True:
        try:
            root = OwnLogin()
            found, head = status(root, with_alerts=False), root.description.nodes[root.description.head].label
            known, is_up = [*set_aside(found, head), *of_nodes(found), *of_jobs(found), *_hung_jobs(root, found)], True
        except ClusterSetupError:
            is_up = False
        path.with_suffix(".new").write_text("".join([sample("slurm_up", is_up), *known]), "utf-8")
        path.with_suffix(".new").replace(path)
        time.sleep(SCRAPE_SECONDS)


def sample(name: str, value: int, /, **labels: object) -> str:
    """Return one line of the file. A label may hold any text."""

    def escaped(label: object) -> str:
        return " ".join(printable(str(label)).split())[:300].replace("\\", "\\\\").replace('"', '\\"')

    listed = ",".join(f'{key}="{escaped(label)}"' for key, label in labels.items())
    return f"cluster_{name}{{{listed}}} {value:d}\n"


def set_aside(found: Status, head: str) -> Iterator[str]:
    """Yield a line for each node that is out of service on purpose, except the head, which is needed even then."""
    for name, node in found.slurm_nodes.items():
        by_hand = node.state.startswith(("drain", "down")) and node.is_set_by_admin
        if name != head and (by_hand or node.is_in_maintenance or node.state.startswith("maint")):
            yield sample("slurm_node_set_aside", 1, node=name)


def of_nodes(found: Status) -> Iterator[str]:
    for node in found.nodes:
        in_slurm = found.slurm_nodes[node.name]
        yield sample("slurm_node_state", 1, node=node.name, state=node.state)
        if in_slurm.is_faulty:
            yield sample("slurm_node_faulty", 1, node=node.name, cause=in_slurm.description)
        for kind in ("processors", "devices"):
            yield sample(f"slurm_{kind}", getattr(node, kind), node=node.name)
            yield sample(f"slurm_held_{kind}", sum(getattr(each, kind) for each in node.holders), node=node.name)
        for index, holder in {index: each for each in node.holders for index in each.device_indexes}.items():
            yield sample("device_holder", 1, node=node.name, gres_index=index, job_id=holder.job, user=holder.user)


def of_jobs(found: Status) -> Iterator[str]:
    for state in ("pending", "running"):
        yield sample("slurm_jobs", sum(job.state == state for job in found.jobs), state=state)
    held: Counter[tuple[str, str]] = Counter()
    for holder in (holder for node in found.nodes for holder in node.holders):
        held.update({("processors", holder.user): holder.processors, ("devices", holder.user): holder.devices})
    yield from (sample(f"user_{kind}", count, user=user) for (kind, user), count in held.items())


def of_hang(job: SlurmJob, history: History) -> Iterator[str]:
    """Yield the job's hang, if it has one. Its user can write anything in the history, so no text of that is used."""
    for hang in (each for each in history.ongoing if each.kind == "hang"):
        node = next(iter([name for name in job.nodes if name in hang.nodes] or job.nodes), "")
        yield sample("job_hung", 1, node=node, job_id=job.id, user=job.user)


class _AsUser(OwnLogin):
    """The head, from root's own process there, with only one user's rights."""

    def __init__(self, root: OwnLogin, user: str) -> None:
        self.user, self.description = user, root.description

    def _command(self, terminal: str, command: Shell) -> list[str]:
        # runuser would log a session at every look. A user's file may be a FIFO, or have no end.
        drop = 'timeout -s KILL 5 setpriv --reuid="$0" --regid="$(id -g "$0")" --init-groups sh -c "$1" | head -c 4M'
        return ["sh", "-c", drop, self.user, command]


def _hung_jobs(root: OwnLogin, found: Status) -> Iterator[str]:
    running = [job for job in found.jobs if job.state == "running"]
    for user in {job.user for job in running} & root.description.users.keys():
        own = [job for job in running if job.user == user]
        with suppress(ClusterSetupError, RecursionError):
            histories = watched.histories(_AsUser(root, user), own)
            yield from (line for job in own for line in of_hang(job, histories[job.id]))
