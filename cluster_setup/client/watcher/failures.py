"""Why an attempt has failed, from how its ranks ended."""

import re
import signal
from collections.abc import Sequence
from functools import partial

from cluster_setup.client.endings import SIGNALS, lost_a_peer
from cluster_setup.client.watcher import frames
from cluster_setup.client.watcher.directory import End
from cluster_setup.client.watcher.history import Incident
from cluster_setup.client.watcher.ranks import Placed, named, nodes_of
from cluster_setup.core.names import fold
from cluster_setup.core.text import excerpt

_CRASHES = (128 + signal.SIGABRT, 128 + signal.SIGSEGV)
_LOADER_KILLED = "is killed by signal: Killed"


def first_failed(ends: Sequence[End]) -> End | None:
    """Return the rank that failed first. One can outlive the peers that die of its failure, so those come last."""
    failed = (each for each in ends if each.status and not each.was_stopped)
    return min(failed, key=lambda each: (lost_a_peer(each.output), each.time), default=None)


def has_raised(end: End) -> bool:
    return frames.TRACEBACK in end.output and not lost_a_peer(end.output)


def failure(end: End, directory: str) -> Incident:
    """Describe the end of a rank that worked in this directory."""
    subject, incident = named([end], "R"), partial(Incident, nodes=[end.node], ranks=[end.rank])
    if end.lacked_memory and (end.status == 128 + signal.SIGKILL or _LOADER_KILLED in end.output):
        fix = "Use less memory, as with a smaller batch or fewer data loaders, or ask for more with --memory."
        return incident(kind="memory", cause=f"{subject} was killed for lack of memory.", fix=fix)
    output = re.sub(r"(?m)^\[rank\d+\]: ?", "", end.output.replace("\r", "\n"))
    last = output[output.rfind(frames.TRACEBACK) :] if frames.TRACEBACK in output else ""
    raised = re.search(r"(?m)^(?!Traceback)\S.*", last)
    # A Python that exits for an exception often crashes on the way, since PyTorch's threads still run.
    has_crashed_after = raised and end.status in _CRASHES and last.count("\n", raised.end()) <= 10
    if end.status in SIGNALS and not has_crashed_after:
        cause = f"{subject} was killed by {SIGNALS[end.status]}."
        return incident(kind="killed", cause=cause, evidence=excerpt(output, 8))
    if not raised:
        return incident(kind="error", cause=f"{subject} ended with status {end.status}.", evidence=excerpt(output, 8))
    where = frames.where([frame.within(directory) for frame in frames.of_traceback(last)])
    cause = f"{subject} raised {excerpt(raised[0])[:300]}{f', at {where}' if where else ''}."
    return incident(kind="error", where=where, cause=cause, evidence=excerpt(last[: raised.end()], 40))


def vanished(ranks: Sequence[Placed]) -> Incident:
    """Describe ranks that were killed with their supervisors, and so have left no word of their end."""
    cause = f"Something has killed all processes of {named(ranks)}."
    return Incident(kind="killed", nodes=nodes_of(ranks), ranks=sorted(each.rank for each in ranks), cause=cause)


def is_same_error(one: Incident, other: Incident) -> bool:
    """Return whether the script has failed in the same way twice, on whichever rank and at whichever step."""

    def signature(incident: Incident) -> tuple[str, str | None, str]:
        return incident.kind, incident.where, re.sub(r"^Rank \d+ on \S+|0x[0-9a-f]+|[\d.]+", "", incident.cause)

    return one.kind == "error" and signature(one) == signature(other)


def lost_nodes(nodes: Sequence[str], unseen: int = 0, is_fatal: bool = True) -> Incident:
    cause = f"The job has lost {fold(nodes)}, which {'does' if len(nodes) == 1 else 'do'} not answer."
    fix = "The administrator's `cluster-setup verify` looks for the cause."
    return Incident(kind="node", nodes=nodes, cause=cause, fix=fix, unseen=unseen, is_fatal=is_fatal)
