"""The features: a folder or a module for each, which defines `FEATURE`."""

from functools import cache
from importlib import import_module

from cluster_setup.core.feature import Feature, stages_of
from cluster_setup.core.stage import Stage

# Their stages run in this order.
_NAMES = (
    "users",  # Before packages, which would create their accounts with whatever numbers are free.
    "network",  # Before packages, which the nodes pass to each other.
    "packages",
    "hosts",
    "clock",
    "scratch",
    "daemons",
    "shares",  # Before ssh, since homes may be on a share.
    "shared_homes",
    "ssh",
    "limits",
    "rdma",
    "accelerators",  # Before conda, since environments are built with their toolkits.
    "conda",
    "munge",
    "slurm",
    "fairness",
    "job_logins",
    "mpi",
    "containers",
    "scow",
    "jobs",
    "recovery",
    "user_tools",  # Late, since it describes what the others have made.
    "monitoring",
    "smoke",
)


@cache
def all_features() -> tuple[Feature, ...]:
    return tuple(import_module(f"{__name__}.{name}").FEATURE for name in _NAMES)


def all_stages() -> tuple[Stage, ...]:
    return stages_of(all_features())
