"""Properties that a job needs, each tested as the job's user and by the job's route."""

from cluster_setup.checks import (
    accounts,
    clocks,
    collective,
    daemons,
    environments,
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

_TOGETHER = (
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
    slurm.CHECK,
    limits.CHECK,
    interfaces.CHECK,
    mpi.CHECK,
    environments.CHECK,
)

# From causes to effects. The last two need the nodes and the network to themselves.
PHASES = (_TOGETHER, (speed.CHECK,), (collective.CHECK,))

__all__ = ["PHASES", "Check", "Exam", "Skipped", "Symptom"]
