"""What a command costs, and a row of the table."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median
from tempfile import TemporaryFile

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.lab.host import Argument, last_lines


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    megabytes: float
    """The command's peak memory."""
    output: str


@dataclass(frozen=True)
class Times:
    """Repeated timings of one piece of work, in seconds."""

    samples: Sequence[float]

    @property
    def median(self) -> float:
        return median(self.samples)

    def __str__(self) -> str:
        spread = f" ({min(self.samples):.3g}-{max(self.samples):.3g})" if len(self.samples) > 1 else ""
        return f"{self.median:.3g} s{spread}"


@dataclass(frozen=True)
class Figure:
    """A row of the table."""

    work: str
    measured: object
    baseline: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = True

    def __str__(self) -> str:
        verdict = self.target and ("yes" if self.met else "**no**")
        return f"| {self.work} | {self.measured} | {self.baseline} | {self.ratio} | {self.target} | {verdict} |"


def at_most(limit: float, work: str, ours: Times, name: str, baseline: Times) -> Figure:
    """Return a figure whose target is that `ours` takes at most `limit` times the baseline."""
    ratio = ours.median / baseline.median
    return Figure(work, ours, f"{name}: {baseline}", f"{ratio:.2f}x", f"at most {limit}x", ratio <= limit)


def cost(argv: Sequence[Argument]) -> Cost:
    """Run and measure a command. Raise if it fails, since it has then not done the work."""
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        began = time.monotonic()
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            tail = last_lines(output.read() + errors.read())
            raise ClusterSetupError(f"`{shlex.join(map(str, argv))}` ended with status {process.returncode}:\n{tail}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def all_at_once(commands: Iterable[Sequence[Argument]]) -> Times:
    """Run the commands in parallel, and return the time until the last has ended."""
    began = time.monotonic()
    with ThreadPoolExecutor(256) as pool:
        list(pool.map(cost, commands))
    return Times([time.monotonic() - began])


def in_turn(rounds: int, *works: Callable[[], Cost]) -> list[Times]:
    """Time each piece of work `rounds` times. They take turns, so that a slow spell of the machine hits all alike."""
    seconds = [[work().seconds for work in works] for _ in range(rounds)]
    return [Times(samples) for samples in zip(*seconds, strict=True)]


def require(holds: object, what: str) -> None:
    if not holds:
        raise ClusterSetupError(f"The figure would be false, since this does not hold: {what}.")
