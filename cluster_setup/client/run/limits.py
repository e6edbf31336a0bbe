"""Checking a job against its user's limits. Slurm enforces them too, but its refusal does not say what they are."""

from collections.abc import Iterator

from cluster_setup.client.description import Limits
from cluster_setup.client.run.placement import Placement
from cluster_setup.client.run.request import Request
from cluster_setup.client.slurm.times import in_minutes
from cluster_setup.core.names import count


def exceeded(request: Request, placement: Placement, user: str, limits: Limits) -> Iterator[str]:
    """Yield a message for each limit that the job would exceed even if the user had no other."""
    devices = placement.count * len(next(iter(placement.slots.values()))) if placement.on_devices else 0
    if limits.max_nodes and placement.count > limits.max_nodes:
        yield (
            f"The job needs {placement.count} nodes, but {user} may hold {count(limits.max_nodes, 'node')} at most "
            f"(max_nodes). Give --nodes {limits.max_nodes}."
        )
    if limits.max_devices is not None and devices > limits.max_devices:
        yield (
            f"The job needs {count(devices, 'device')}, but {user} may hold {limits.max_devices} at most "
            f"(max_devices). {'Lower --nodes or --per-node' if limits.max_devices else 'Give --cpu'}."
        )
    if limits.max_time and request.time and in_minutes(request.time) > in_minutes(limits.max_time):
        yield f"--time is {request.time}, but a job of {user}'s may run for {limits.max_time} at most (max_time)."
