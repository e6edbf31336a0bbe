"""How a job ended, from what its ranks left on their nodes. Of many failed ranks, one is the cause."""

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
    number: int
    node: str
    status: int
    stopped: bool
    """Whether it was told to end."""
    ended_at: float
    output: str


@dataclass(frozen=True)
class Ending:
    status: int
    summary: str = ""
    evidence: str = ""
    advice: str = ""


def reading(records: str, user: str) -> Script:
    return Script(sh_file(__name__, "failed_ranks.sh", records=records), user=user)


def failed_ranks(node: str, said: str) -> Iterator[Rank]:
    for number, status, stopped, time, output in re.findall(r"\x00(\d+) (\d+) ([01]) ([\d.]+)\n([^\x00]*)", said):
        yield Rank(int(number), node, int(status), stopped == "1", float(time), output)


def first_failure(ranks: Sequence[Rank]) -> Ending | None:
    """A rank can outlive the peers that die of its failure, so what it said counts before when it ended."""
    own = [rank for rank in ranks if not rank.stopped]
    if not own:
        return None
    first = min(own, key=lambda rank: (lost_a_peer(rank.output), rank.ended_at))
    signals = {128 + each: each.name for each in signal.Signals}
    how = f"was killed by {signals[first.status]}" if first.status in signals else f"ended with status {first.status}"
    summary = f"Rank {first.number} on {first.node} failed{' first' if len(ranks) > 1 else ''}: it {how}."
    return Ending(first.status, summary, excerpt(first.output.replace("\r", "\n")))


def hint(ending: Ending, request: Request) -> str:
    """For the usual mistakes."""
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
    return "If nobody killed it, it probably ran out of memory: see `dmesg` there." if ending.status == 137 else ""
