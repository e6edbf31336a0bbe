"""Judging a job by what each of its ranks left on its node. An exit status of 0 proves nothing."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel, Field, ValidationError

from cluster_setup.client.endings import lost_a_peer
from cluster_setup.core.remote import Outcome
from cluster_setup.core.results import Transport
from cluster_setup.core.text import excerpt

# The exit statuses of a rank that was ended from outside: by our time limit, or by the launcher's SIGKILL or SIGTERM.
_STOPPED = (124, 137, 143)
# The large all-reduces take at least 12 MB out of each node. A library's own messages come to far less than this.
_PAYLOAD_BYTES = 4_000_000


class RankResult(BaseModel):
    """The JSON that a rank prints on its RESULT line."""

    rank: int
    world_size: int
    hosts: int
    data: str
    weights: str
    losses: tuple[float, ...] = Field(min_length=2)
    latency_us: float | None
    bandwidth_mb_s: float | None
    """`judge` sets this and the latency to None for a lone rank, whose all-reduces have moved nothing."""
    device: int | None = None
    """The index of the accelerator that held its model."""
    socket_bytes: int = 0
    """What its TCP connections carried during the large all-reduces."""
    holds_verbs: bool = False
    """Whether it had an RDMA device open after them."""
    transport: Transport = ""
    """What the whole job used. `judge` fills it in."""


@dataclass(frozen=True)
class RankRecord:
    """What programs/record.sh kept of one rank: its output, its exit status and when it ended."""

    started: bool
    log: str
    status: int | None
    ended_at: float

    @classmethod
    def parse(cls, end: Outcome, log: Outcome) -> "RankRecord":
        match = re.fullmatch(r"(\d+) ([\d.]+)\n", end.stdout)
        return cls(log.ok, log.stdout, int(match[1]) if match else None, float(match[2]) if match else 0)

    @property
    def result(self) -> RankResult | None:
        line = re.search(r"(?m)^RESULT (.*)", self.log)
        try:
            return RankResult.model_validate_json(line[1]) if line else None
        except ValidationError:
            return None


class Failure(NamedTuple):
    """Why a job failed, and the nodes to blame."""

    nodes: tuple[str, ...]
    reason: str
    evidence: str
    hung: bool = False
    fell_back: bool = False
    advice: str = ""
    """What to do, if `reason` is the cause itself."""


def judge(
    by_node: Mapping[str, Sequence[RankRecord]],
    launcher: Outcome,
    head: str,
    on_devices: bool = False,
    needs_rdma: bool = False,
) -> RankResult | Failure:
    """Return a rank's result if the ranks trained together, and else the likeliest reason why not."""
    records = [(node, record) for node, node_records in by_node.items() for record in node_records]
    if failed := [(node, record) for node, record in records if record.status not in (None, 0, *_STOPPED)]:
        node, first = min(failed, key=lambda each: (lost_a_peer(each[1].log), each[1].ended_at))
        return Failure((node,), f"the node's rank was first to fail (status {first.status})", excerpt(first.log))
    if failure := absent_ranks(records, launcher, head):
        return failure
    if silent := [(node, record) for node, record in records if not record.result]:
        hung = launcher.timed_out or any(record.status == 124 for _, record in records)
        evidence = "\n".join(filter(None, [excerpt(silent[0][1].log, 10), excerpt(launcher.complaint, 10)]))
        reason = "the ranks hung" if hung else "the ranks ended without a result"
        return Failure(_nodes(node for node, _ in silent), reason, evidence, hung)
    results = [(node, result) for node, record in records if (result := record.result)]
    if failure := _training_failure(results) or (_shared_device(results) if on_devices else None):
        return failure
    if not launcher.ok:
        return Failure((head,), "the launcher failed", launcher.complaint)
    carried = Counter[str]()
    for node, result in results:
        carried[node] += result.socket_bytes
    by_sockets = {node: count for node, count in carried.items() if count >= _PAYLOAD_BYTES}
    with_verbs = {node for node, result in results if result.holds_verbs}
    if by_sockets and needs_rdma:
        return _fallback(by_sockets, with_verbs, dict(records))
    transport = "sockets" if by_sockets else "rdma" if with_verbs == set(by_node) else "other"
    unmeasured = {"latency_us": None, "bandwidth_mb_s": None} if len(results) == 1 else {}
    return results[0][1].model_copy(update={"transport": transport if len(by_node) > 1 else "", **unmeasured})


def absent_ranks(records: Sequence[tuple[str, RankRecord]], launcher: Outcome, head: str) -> Failure | None:
    """Return a failure unless the launcher has started every rank."""
    if not any(record.started for _, record in records):
        return Failure((head,), "the launcher started no rank", launcher.complaint, launcher.timed_out)
    if absent := _nodes(node for node, record in records if not record.started):
        return Failure(absent, "no rank was started on the node", launcher.complaint, launcher.timed_out)
    return None


def _fallback(by_sockets: Mapping[str, int], with_verbs: set[str], records: Mapping[str, RankRecord]) -> Failure:
    """Blame the use of sockets on the nodes that opened no RDMA device, since their peers had to follow."""
    nodes = _nodes(node for node in by_sockets if node not in with_verbs) or _nodes(by_sockets)
    lines = [
        f"{node}: {by_sockets[node] / 1e6:.0f} MB went through sockets, with {'an' if node in with_verbs else 'no'}"
        " RDMA device open"
        for node in nodes[:4]
    ]
    log = excerpt(records[nodes[0]].log.partition("RESULT ")[0], 6)
    return Failure(nodes, "the job fell back from RDMA to sockets", "\n".join([*lines, log]).strip(), fell_back=True)


def _nodes(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _training_failure(results: Sequence[tuple[str, RankResult]]) -> Failure | None:
    """Return a failure unless the ranks formed one job, had data of their own, agreed on weights, and learned."""
    nodes, size = _nodes(node for node, _ in results), len(results)
    ranks = ", ".join(f"{node}: rank {result.rank} of {result.world_size}" for node, result in results[:32])
    if sorted((result.rank, result.world_size) for _, result in results) != [(rank, size) for rank in range(size)]:
        return Failure(nodes, f"the ranks did not join into one job of {size}", ranks)
    if any(result.hosts != len(nodes) for _, result in results):
        return Failure(nodes, f"the ranks were not on {len(nodes)} hosts of different names", ranks)
    if len({result.data for _, result in results}) != size:
        return Failure(nodes, "the ranks did not each have data of their own", ranks)
    usual = Counter(result.weights for _, result in results).most_common(1)[0][0]
    if odd := _nodes(node for node, result in results if result.weights != usual):
        return Failure(odd, "the ranks ended with different weights", ranks)
    for _, result in results:
        if not result.losses[-1] < result.losses[0] / 2:
            return Failure(nodes, "the loss did not fall", f"from {result.losses[0]} to {result.losses[-1]}")
    return None


def _shared_device(results: Sequence[tuple[str, RankResult]]) -> Failure | None:
    """Return a failure unless each rank held a device of its own."""
    uses = Counter((node, result.device) for node, result in results)
    if wrong := [(node, device) for (node, device), ranks in uses.items() if ranks > 1 or device is None]:
        evidence = ", ".join(f"{node}: {uses[node, device]} on device {device}" for node, device in wrong[:8])
        return Failure(_nodes(node for node, _ in wrong), "the ranks did not each hold a device of their own", evidence)
    return None
