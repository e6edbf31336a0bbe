"""What `provision` does, in order."""

from collections.abc import Collection

from cluster_setup.errors import UsageError
from cluster_setup.inventory.problems import suggestion
from cluster_setup.stages import (
    accelerator,
    conda,
    containers,
    firewall,
    hosts,
    limits,
    mpi,
    munge,
    nfs,
    scow,
    slurm,
    ssh,
    time,
    users,
)
from cluster_setup.stages.packages import packages_for
from cluster_setup.stages.stage import Stage, View

_FEATURES = (
    hosts.STAGE,
    firewall.STAGE,
    time.STAGE,
    nfs.STAGE,  # Before ssh, since homes may be on a share.
    ssh.STAGE,
    limits.STAGE,
    accelerator.STAGE,  # Before conda, since environments are built with its toolkit.
    conda.STAGE,
    munge.STAGE,
    slurm.STAGE,
    mpi.STAGE,
    containers.STAGE,
    scow.STAGE,
)

# Users come first, or packages would create their accounts with whatever numbers are free.
STAGES = (users.STAGE, packages_for(_FEATURES), *_FEATURES)

__all__ = ["STAGES", "Stage", "View", "select"]


def select(only: Collection[str] = (), skip: Collection[str] = ()) -> tuple[Stage, ...]:
    names = [stage.name for stage in STAGES]
    for name in (*only, *skip):
        if name not in names:
            raise UsageError(f"{name} is not a stage{suggestion(name, names)}\nThe stages: {', '.join(names)}")
    features = [stage for stage in _FEATURES if stage.name not in skip]
    chosen = (users.STAGE, packages_for(features), *features)
    if not set(only or names).difference(skip):
        raise UsageError("--skip leaves no stage to run.")
    return tuple(stage for stage in chosen if stage.name in (only or names) and stage.name not in skip)
