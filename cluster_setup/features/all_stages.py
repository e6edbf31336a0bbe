"""What `provision` does, in order."""

from collections.abc import Collection

from cluster_setup.core.errors import UsageError
from cluster_setup.core.inventory.problems import suggestion
from cluster_setup.core.stage import Stage, View
from cluster_setup.features.accelerators import stage as accelerator
from cluster_setup.features.clock import stage as time
from cluster_setup.features.conda import stage as conda
from cluster_setup.features.containers import stage as containers
from cluster_setup.features.hosts import stage as hosts
from cluster_setup.features.limits import stage as limits
from cluster_setup.features.mpi import stage as mpi
from cluster_setup.features.munge import stage as munge
from cluster_setup.features.network import stage as firewall
from cluster_setup.features.packages.stage import packages_for
from cluster_setup.features.scow import stage as scow
from cluster_setup.features.shares import stage as nfs
from cluster_setup.features.slurm import stage as slurm
from cluster_setup.features.ssh import stage as ssh
from cluster_setup.features.users import stage as users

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
