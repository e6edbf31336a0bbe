"""Judging a job by what each of its ranks left on its node. An exit status of 0 proves nothing."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel, Field, ValidationError

from cluster_setup.engine import Outcome
from cluster_setup.engine.batch import excerpt

# Those of a rank that was ended from outside: by our time limit, or by the launcher's SIGKILL or SIGTERM.
_STOPPED = (124, 137, 143)


class Result(BaseModel):
    rank: int
    world_size: int
    hosts: int
    data: str
    weights: str
    losses: tuple[float, ...] = Field(min_length=2)
    latency_us: float
    bandwidth_mb_s: float


@dataclass(frozen=True)
class Trace:
    """What one rank left behind."""

    started: bool
    log: str
    status: int | None
    ended_at: float

    @classmethod
    def parse(cls, end: Outcome, log: Outcome) -> "Trace":
        match = re.fullmatch(r"(\d+) ([\d.]+)\n", end.stdout)
        return cls(log.ok, log.stdout, int(match[1]) if match else None, float(match[2]) if match else 0)

    @property
    def result(self) -> Result | None:
        line = re.search(r"(?m)^RESULT (.*)", self.log)
        try:
            return Result.model_validate_json(line[1]) if line else None
        except ValidationError:
            return None


class Failure(NamedTuple):
    nodes: tuple[str, ...]
    reason: str
    evidence: str
    hung: bool = False


def judge(traces: Mapping[str, Trace], launcher: Outcome, head: str) -> Result | Failure:
    """Return a rank's result if the ranks trained together, and else the likeliest reason why not."""
    nodes = tuple(traces)
    if failed := [node for node, trace in traces.items() if trace.status not in (None, 0, *_STOPPED)]:
        first = min(failed, key=lambda node: traces[node].ended_at)
        return Failure(
            (first,), f"the rank there was first to fail (status {traces[first].status})", excerpt(traces[first].log)
        )
    if absent := tuple(node for node, trace in traces.items() if not trace.started):
        if absent == nodes:
            return Failure((head,), "the launcher started no rank", launcher.complaint, launcher.timed_out)
        return Failure(absent, "no rank was started there", launcher.complaint, launcher.timed_out)
    results = {node: result for node, trace in traces.items() if (result := trace.result)}
    if silent := tuple(node for node in nodes if node not in results):
        hung = launcher.timed_out or any(trace.status == 124 for trace in traces.values())
        said = "\n".join(filter(None, [excerpt(traces[silent[0]].log, 10), excerpt(launcher.complaint, 10)]))
        return Failure(silent, "the ranks hung" if hung else "the ranks ended without a result", said, hung)
    if flaw := _flaw(results):
        return flaw
    return results[nodes[0]] if launcher.ok else Failure((head,), "the launcher failed", launcher.complaint)


def _flaw(results: Mapping[str, Result]) -> Failure | None:
    nodes, size = tuple(results), len(results)
    ranks = ", ".join(f"{node}: rank {result.rank} of {result.world_size}" for node, result in results.items())
    if sorted((result.rank, result.world_size) for result in results.values()) != [
        (rank, size) for rank in range(size)
    ]:
        return Failure(nodes, f"the ranks did not join into one job of {size}", ranks)
    if any(result.hosts != size for result in results.values()):
        return Failure(nodes, f"the ranks were not on {size} hosts of different names", ranks)
    if len({result.data for result in results.values()}) != size:
        return Failure(nodes, "the ranks did not each have data of their own", ranks)
    usual = Counter(result.weights for result in results.values()).most_common(1)[0][0]
    if odd := tuple(node for node, result in results.items() if result.weights != usual):
        return Failure(odd, "the ranks ended with different weights", ranks)
    for result in results.values():
        if not result.losses[-1] < result.losses[0] / 2:
            return Failure(nodes, "the loss did not fall", f"from {result.losses[0]} to {result.losses[-1]}")
    return None
