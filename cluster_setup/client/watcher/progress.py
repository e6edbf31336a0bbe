"""Whether a rank has made progress. In doubt it has: a false kill is worse than a missed hang."""

from collections import Counter, deque
from dataclasses import dataclass
from statistics import fmean

from cluster_setup.client.watcher import frames
from cluster_setup.client.watcher.frames import Frame
from cluster_setup.client.watcher.processes import Counters
from cluster_setup.client.watcher.sample import WINDOW, Sample

STEADY_WINDOWS = 12
"""How many windows the ranks' speeds are compared over."""
_DRIVERS_WAKES = 2
"""Of the ranks that begin to spin in CUDA together on a node, all but one wake once a second with nothing done."""


@dataclass(frozen=True, kw_only=True)
class Window:
    """What was seen of a rank during a few seconds."""

    seconds: float
    rates: Counters
    state: str
    stacks: Counter[tuple[Frame, ...]]
    in_collective: float = 0
    """The share of its stacks that were in a collective."""
    in_futex: float = 0
    """The share in which it slept until another thread woke it, as it does in one of gloo's collectives."""
    wait_channel: str = ""
    device: str = ""

    @property
    def stack(self) -> tuple[Frame, ...]:
        return self.stacks.most_common(1)[0][0] if self.stacks else ()

    @property
    def _has_slept(self) -> bool:
        is_in_cuda = self.device == "nvidia" and self.rates.running > 0.05
        return self.rates.wakes > (_DRIVERS_WAKES if is_in_cuda else 0)

    @property
    def spins(self) -> bool:
        """Whether its main thread is busy only with waiting, as in NCCL and MPI.

        One long computation looks much the same. So the rank must also be in a collective, or have a device to wait
        for, or, if it has no stack to show, spend its time on system calls that move nothing.
        """
        rates = self.rates
        polls = not self.stacks and rates.in_kernel > 0.2 * rates.running
        is_blind = rates.running > 0.05 and not (self._has_slept or rates.faults or rates.moved)
        return is_blind and (self.in_collective == 1 or bool(self.device) or polls)

    @property
    def waits(self) -> bool:
        return self.spins or self.in_collective > 0.5 or frames.may_wait(self.stack)

    @property
    def wakes(self) -> bool:
        """Whether its main thread wakes from its waits, other than in PyTorch's own polling."""
        return self._has_slept and not frames.polls(self.stack)

    @property
    def busy(self) -> float:
        """The share in which it waited for no other rank.

        Stacks cannot tell backward's work from its wait, and futexes are waited on elsewhere too. So the sleep in
        futexes counts, as far as the stacks make it likely. They are few, and get the benefit of the doubt.
        CUDA spins while it waits, at any line. So there all time on a processor counts, and only other delays show.
        """
        unsure = sum(times for stack, times in self.stacks.items() if frames.may_wait(stack))
        likely = self.in_collective + 2 * unsure / self.stacks.total() if self.stacks else 1
        spinning = self.rates.running if self.device == "nvidia" else 0
        return max(0, 1 - max(self.in_collective, min(self.in_futex, likely)) - spinning)

    def shows_progress(self, earlier: "Window") -> bool:
        rates = self.rates
        # NCCL's helper threads spin too.
        computes = not (self.spins or (self.in_collective > 0.5 and self.device)) and rates.threads_running > 0.02
        return self.state != "stopped" and any(
            (
                self.stacks.keys() != earlier.stacks.keys() or len(self.stacks) > 1,
                computes,
                rates.moved or rates.paged_in,
                # A logger's or monitor's thread or process uses less than this.
                rates.children_running > 0.05 or rates.all_moved > 100_000,
                # Collectives are being completed, a file is being flushed, or a socket's data flows.
                self.wakes and (self.waits or self.state == "blocked" or frames.uses_socket(self.stack)),
            )
        )


class Progress:
    """Makes a rank's samples from its windows."""

    def __init__(self, rank: int, node: str) -> None:
        self._sample = Sample(rank=rank, node=node)
        self._last: Window | None = None
        self._steady: deque[Window] = deque(maxlen=STEADY_WINDOWS)

    def add(self, window: Window) -> Sample:
        earlier, steady = self._sample, self._steady
        moves = self._last is None or window.shows_progress(self._last)
        # A job that Slurm has suspended, and this sampler with it, has not hung for that long.
        seconds = min(window.seconds, 2 * WINDOW)
        steady.append(window) if moves else steady.clear()
        self._last, self._sample = (
            window,
            Sample(
                rank=earlier.rank,
                node=earlier.node,
                serial=earlier.serial + 1,
                state=window.state,
                stack=window.stack,
                wait_channel=window.wait_channel,
                in_collective=window.in_collective > 0.5,
                waits=window.waits,
                quiet=0 if moves else earlier.quiet + seconds,
                asleep=0 if window.wakes else earlier.asleep + seconds,
                busy=[round(each.busy, 2) for each in steady],
                queued=fmean(each.rates.queued for each in steady) if steady else 0,
                lines=self._lines(),
            ),
        )
        return self._sample

    def _lines(self) -> dict[str, float]:
        seen: Counter[str] = Counter()
        for window in self._steady:
            for stack, times in window.stacks.items():
                seen[frames.where(stack) or ""] += times
        return {line: round(times / seen.total(), 2) for line, times in seen.most_common(8) if line}
