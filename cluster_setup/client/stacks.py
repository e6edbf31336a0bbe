"""`stacks`: where each rank of a running job is, with equal stacks folded and the odd one first."""

from collections.abc import Iterator, Sequence

from cluster_setup.client import watched
from cluster_setup.client.head import Head
from cluster_setup.client.jobs import end_message, find_job, remark
from cluster_setup.client.watcher.hangs import by_stack
from cluster_setup.client.watcher.ranks import named
from cluster_setup.client.watcher.sample import WINDOW, Sample
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.text import printable

_NO_STACK = "There is no stack: the program is not a Python that py-spy can read."


def stacks(head: Head, wanted: str) -> str:
    job = find_job(head, wanted)
    head = head.acting_for(job.user)
    if job.state == "pending":
        raise ClusterSetupError(f"Job {job.id} has no ranks while it waits: {remark(job)}")
    if job.is_over:
        raise ClusterSetupError(f"{end_message(job)} `cluster-setup jobs {job.id}` tells what has happened.")
    if (text := watched.read(head, [job], "*.sample").get(job.id)) is None:
        raise ClusterSetupError(f"Job {job.id} has no watcher. A job gets one from `run`, unless it is interactive.")
    if not (samples := list(filter(None, map(Sample.from_json, text.splitlines())))):
        raise ClusterSetupError(
            f"No rank of job {job.id} has been seen. That takes {2 * WINDOW} s; in Docker or Podman none ever is."
        )
    return printable("\n\n".join("\n".join(_describe(group)) for group in by_stack(samples)))


def _describe(group: Sequence[Sample]) -> Iterator[str]:
    first, quiet = group[0], min(each.quiet for each in group)
    waits = first.in_collective or (first.waits and (quiet or not first.stack))
    state = "waiting for other ranks" if waits and first.state != "stopped" else first.state
    yield f"{named(group, 'R')}: {state}{f', with no progress for {quiet:.0f} s' if quiet else ''}"
    yield from (f"  {frame.place} in {frame.function}" for frame in first.stack)
    if first.wait_channel and (first.state == "blocked" or not first.stack):
        yield f"  the kernel's {first.wait_channel}"
    if not first.stack:
        yield f"  {_NO_STACK}"
