"""How a job ended, judged from what its ranks left on their nodes. Of many failed ranks, one is the cause."""

import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import isfile

from cluster_setup.core.remote import Script
from cluster_setup.core.shell import sh_file
from cluster_setup.core.text import excerpt
from cluster_setup.features.jobs.launchers.peers import lost_a_peer
from cluster_setup.features.jobs.request import Request


@dataclass(frozen=True)
class Rank:
    """The record of a rank that ended with an error."""

    number: int
    node: str
    status: int
    stopped: bool
    """Whether it was told to end."""
    ended_at: float
    output: str


@dataclass(frozen=True)
class JobOutcome:
    """A job's exit status, and what to tell the user about it."""

    status: int
    summary: str = ""
    evidence: str = ""
    advice: str = ""


def records_script(records: str, user: str) -> Script:
    """Return a script that prints the records of a node's failed ranks."""
    return Script(sh_file(__name__, "failed_ranks.sh", records=records), user=user)


def failed_ranks(node: str, stdout: str) -> Iterator[Rank]:
    """Parse the output of `records_script`."""
    for number, status, stopped, time, output in re.findall(r"\x00(\d+) (\d+) ([01]) ([\d.]+)\n([^\x00]*)", stdout):
        yield Rank(int(number), node, int(status), stopped == "1", float(time), output)


def first_failure(ranks: Sequence[Rank]) -> JobOutcome | None:
    """Blame the rank that failed first, or return None if all were only told to stop.

    A rank can outlive the peers that die of its failure, so one that reports a lost peer is blamed last.
    """
    unprompted = [rank for rank in ranks if not rank.stopped]
    if not unprompted:
        return None
    first = min(unprompted, key=lambda rank: (lost_a_peer(rank.output), rank.ended_at))
    signals = {128 + each: each.name for each in signal.Signals}
    how = f"was killed by {signals[first.status]}" if first.status in signals else f"ended with status {first.status}"
    summary = f"Rank {first.number} on {first.node} failed{' first' if len(ranks) > 1 else ''}: it {how}."
    return JobOutcome(first.status, summary, excerpt(first.output.replace("\r", "\n")))


def hint(ending: JobOutcome, request: Request) -> str:
    """Return advice if the job ended like one of the usual mistakes, or else ""."""
    program = request.command[0]
    local = next((word for word in request.command if word in ending.evidence and isfile(word)), None)  # noqa: PTH113
    if ending.status == 127 and " " in program:
        return "The whole command was taken for a program's name. Leave out the quotes, or put `sh -c` before them."
    if ending.status in (126, 127) and program.endswith(".py"):
        return f"Put `python` before {program}."
    if local and "No such file" in ending.evidence:
        return f"{local} is on this machine. Give --send for it, and name it as it is in the job's directory."
    if ending.status == 134 and "terminate called without an active exception" in ending.evidence:
        return "If the program had finished, PyTorch's threads still ran as it left. See examples/torch_ddp.py."
    if ending.status == 127 and not (request.env or request.container):
        return "The program was not found. If it is in a conda environment, give --env."
    return (
        "If nobody killed the rank, it probably ran out of memory: see `dmesg` on its node."
        if ending.status == 137
        else ""
    )
