"""Properties that a job needs, each tested as the job's user and by the job's route."""

from cluster_setup.checks import (
    accounting,
    accounts,
    clocks,
    collective,
    daemons,
    device_links,
    devices,
    environments,
    fabric,
    health,
    interfaces,
    limits,
    logins,
    mpi,
    munge,
    names,
    network,
    scratch,
    shares,
    slurm,
    speed,
)
from cluster_setup.checks.check import Check, Skipped, Symptom
from cluster_setup.checks.exam import Exam

# From causes to effects. The checks of a phase run at the same time.
PHASES = (
    (
        accounts.CHECK,
        names.CHECK,
        network.PORTS,
        network.PACKETS,
        clocks.CHECK,
        scratch.CHECK,
        daemons.CHECK,
        shares.CHECK,
        logins.CHECK,
        munge.CHECK,
        interfaces.CHECK,
        fabric.CHECK,
        mpi.CHECK,
        devices.CHECK,
        device_links.CHECK,
        environments.CHECK,
    ),
    # A step on a node that cannot run it would get stuck there, or have Slurm drain the node.
    (health.CHECK, slurm.CHECK, accounting.CHECK, limits.CHECK),
    # These need the nodes and the network to themselves.
    (speed.CHECK,),
    (collective.CHECK,),
)

__all__ = ["PHASES", "Check", "Exam", "Skipped", "Symptom"]
