"""How a job ended, judged from what its ranks left on their nodes. Of many failed ranks, one is the cause."""

import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import isfile

from cluster_setup.client.endings import SIGNALS, lost_a_peer
from cluster_setup.client.run.request import Request
from cluster_setup.client.watcher.policy import HUNG
from cluster_setup.core.shell import Shell, sh_file
from cluster_setup.core.text import excerpt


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


def records_script(records: str) -> Shell:
    """Return a script that prints the records of a node's failed ranks."""
    return sh_file(__name__, "failed_ranks.sh", records=records)


def failed_ranks(stdout: str, node: str | None = None) -> Iterator[Rank]:
    """Parse the output of `records_script`. Unless the ranks' `node` is given, it is as each calls itself."""
    entries = re.findall(r"\x00(\d+) (\d+) ([01]) ([\d.]+) (\S*)\n([^\x00]*)", stdout)
    for number, status, stopped, time, own_node, output in entries:
        yield Rank(int(number), node or own_node, int(status), stopped == "1", float(time), output)


def first_failure(ranks: Sequence[Rank]) -> JobOutcome | None:
    """Blame the rank that failed first, or return None if all were only told to stop.

    A rank can outlive the peers that die of its failure, so one that reports a lost peer is blamed last.
    """
    unprompted = [rank for rank in ranks if not rank.stopped]
    if not unprompted:
        return None
    first = min(unprompted, key=lambda rank: (lost_a_peer(rank.output), rank.ended_at))
    how = f"was killed by {SIGNALS[first.status]}" if first.status in SIGNALS else f"ended with status {first.status}"
    summary = f"Rank {first.number} on {first.node} failed{' first' if len(ranks) > 1 else ''}: it {how}."
    return JobOutcome(first.status, summary, excerpt(first.output.replace("\r", "\n")))


def launcher_outcome(status: int) -> JobOutcome:
    """Describe the end of a job in which no rank is to blame."""
    if not status:
        return JobOutcome(0)
    if status == HUNG:
        return JobOutcome(status, "The job was ended as hung. The rank at fault is named above.")
    advice = "The launcher's own message is above. If that points at the cluster, run `cluster-setup verify`."
    return JobOutcome(status, "The launcher failed or was stopped, and no rank failed before it.", "", advice)


class SlurmListener:
    """Reads a job's output as it passes, for Slurm's notice of why it has cancelled the job."""

    def __init__(self) -> None:
        self.reason, self._recent = "", b""

    def hear(self, data: bytes) -> None:
        self._recent = self._recent[-256:] + data  # A line may arrive in two pieces.
        if found := re.search(rb"slurmstepd.* CANCELLED AT \S+ DUE TO ([A-Z ]*[A-Z])", self._recent):
            self.reason = found[1].decode().lower()

    def correct(self, outcome: JobOutcome) -> JobOutcome:
        """Return the outcome, unless Slurm has given its own reason."""
        return JobOutcome(outcome.status or 1, f"Slurm ended the job: {self.reason}.") if self.reason else outcome


class Stopped(KeyboardInterrupt):
    """A signal has come that ends the job."""

    def __init__(self, number: int) -> None:
        self.outcome = JobOutcome(128 + number, f"Stopped by {signal.Signals(number).name}.")


def stop_on_signals() -> None:
    """Have Ctrl-C and SIGTERM raise `Stopped`."""

    def stop(number: int, _: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C would also end the ssh that carries the request.
        raise Stopped(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)


def stopped_by(error: OSError) -> JobOutcome:
    """Describe the end of a job whose output could not be written."""
    if isinstance(error, BrokenPipeError):
        return JobOutcome(128 + signal.SIGPIPE, "Nobody reads the job's output any more, so it was stopped.")
    return JobOutcome(1, f"The job was stopped, since its output cannot be written: {error.strerror}.")


def hint(outcome: JobOutcome, request: Request) -> str:
    """Return advice if the job ended like one of the usual mistakes, or else ""."""
    program = request.command[0]
    local = next((word for word in request.command if word in outcome.evidence and isfile(word)), None)  # noqa: PTH113
    if outcome.status == 127 and " " in program:
        return "The whole command was taken for a program's name. Leave out the quotes, or put `sh -c` before them."
    if outcome.status in (126, 127) and program.endswith(".py"):
        return f"Put `python` before {program}."
    if local and "No such file" in outcome.evidence:
        return f"{local} is on this machine. Give --send for it, and name it as it is in the job's directory."
    if outcome.status == 134 and "terminate called without an active exception" in outcome.evidence:
        return "If the program had finished, PyTorch's threads still ran as it left. See examples/torch_ddp.py."
    if outcome.status == 127 and not (request.env or request.container):
        return "The program was not found. If it is in a conda environment, give --env."
    if outcome.status == 137:
        return "If nobody killed the rank, it probably ran out of memory: see `dmesg` on its node."
    return ""
