"""Whether one rank holds up the others at every step. They all take equally long, but it alone never waits."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median

from cluster_setup.client.watcher.history import Incident
from cluster_setup.client.watcher.progress import STEADY_WINDOWS
from cluster_setup.client.watcher.ranks import named, nodes_of
from cluster_setup.client.watcher.sample import Sample

# A rank that is 1.5 times slower must be found despite the noise of sampling.
_RATIO = 1.25
_LEAST_WAIT = 0.2


def find_straggler(samples: Sequence[Sample]) -> Incident | None:
    """Return the slow ranks, if they have been slow through a minute in which every rank made steady progress."""
    if len(samples) < 2 or any(len(each.busy) < STEADY_WINDOWS for each in samples):
        return None
    ordered = sorted(samples, key=lambda each: fmean(each.busy))
    usual = ordered[: (len(ordered) + 1) // 2]
    level = median(fmean(each.busy) for each in usual)
    slow = [
        each
        for each in ordered
        if fmean(each.busy) >= max(level * _RATIO, level + _LEAST_WAIT)
        and sum(share > level for share in each.busy) >= STEADY_WINDOWS - 1
    ]
    # The others must also have waited throughout, and not only for one evaluation or checkpoint.
    if not slow or sum(share < fmean(slow[-1].busy) - 0.1 for share in usual[0].busy) < STEADY_WINDOWS * 0.75:
        return None
    slowest, typical = slow[-1], usual[-1]
    extra = {line: share - typical.lines.get(line, 0) for line, share in slowest.lines.items()}
    where = max(extra, key=extra.__getitem__, default=None)
    times = 1 / max(1 - fmean(slowest.busy) + level, 0.05)
    return Incident(
        kind="slow",
        nodes=nodes_of(slow),
        ranks=sorted(each.rank for each in slow),
        where=where,
        cause=f"The job waits for {named(slow)}, and so each step takes {times:.1f} times as long.",
        evidence="\n".join(_differences(slowest, typical, where)),
        fix=f"Look for other work, throttling or slow storage on {slowest.node}, or for more data on that rank.",
        is_fatal=False,
    )


def is_even(samples: Sequence[Sample]) -> bool:
    """Return whether all ranks have been about equally busy for a minute."""
    shares = [fmean(each.busy) for each in samples if len(each.busy) == STEADY_WINDOWS]
    return 0 < len(shares) == len(samples) and max(shares) - min(shares) < _LEAST_WAIT / 2


def _differences(slow: Sample, typical: Sample, where: str | None) -> Iterator[str]:
    def both(what: str, its: float, theirs: float) -> str:
        return f"Rank {slow.rank} {what} {its:.0%} of the time, and rank {typical.rank} {theirs:.0%}."

    yield both("seems to wait for the others or a device", 1 - fmean(slow.busy), 1 - fmean(typical.busy))
    if slow.queued > typical.queued + 0.1:
        yield both("waits for a processor, which other work has,", slow.queued, typical.queued)
    if where:
        yield both(f"is at {where}", slow.lines[where], typical.lines.get(where, 0))
