"""Slurm's checks, and what it tells other features' checks."""

from collections.abc import Iterable, Iterator

from cluster_setup.core.diagnosis.check import Diagnosis
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.hooks import BUSY_NODES, IN_MAINTENANCE, PUBLIC_PATHS
from cluster_setup.features.daemons.hooks import DAEMONS, Daemon
from cluster_setup.features.limits.hooks import OTHER_ROUTES
from cluster_setup.features.network.hooks import SERVICE_PORTS
from cluster_setup.features.scratch.directories import WritableDirectory
from cluster_setup.features.scratch.hooks import WRITABLE_DIRECTORIES
from cluster_setup.features.slurm import check_accounting, check_health, check_scheduling, check_submission, database
from cluster_setup.features.slurm.check_limits import limits_in_steps
from cluster_setup.features.slurm.conf import CONTROLLER_STATE, LOGS, NODE_SPOOL
from cluster_setup.features.slurm.explain import slurm_daemon
from cluster_setup.features.slurm.health import slurm_directory
from cluster_setup.features.slurm.obstacles import PORTS
from cluster_setup.features.slurm.settings import has_accounting, uses_slurm
from cluster_setup.features.slurm.survey import SLURM_CONF


def _daemons(run: CheckRun) -> Iterator[Daemon]:
    if uses_slurm(run.cluster):
        yield slurm_daemon(run.head, "slurmctld")
        yield from (slurm_daemon(node, "slurmd") for node in run.computing)
    if has_accounting(run.cluster):
        yield Daemon(run.head, database.UNIT)
        yield slurm_daemon(run.head, "slurmdbd")


def _directories(run: CheckRun) -> Iterable[WritableDirectory]:
    return map(slurm_directory, (NODE_SPOOL, CONTROLLER_STATE, LOGS)) if uses_slurm(run.cluster) else ()


def _busy(run: CheckRun) -> Iterator[str]:
    return (node for node, state in check_scheduling.states(run).items() if state.is_busy)


DIAGNOSIS = Diagnosis(
    (check_health.CHECK, check_scheduling.CHECK, check_submission.CHECK, check_accounting.CHECK),
    hooks=(
        DAEMONS.add(_daemons),
        WRITABLE_DIRECTORIES.add(_directories),
        BUSY_NODES.add(_busy),
        IN_MAINTENANCE.add(check_scheduling.in_maintenance),
        OTHER_ROUTES.add(limits_in_steps),
        SERVICE_PORTS.always(*((PORTS[unit], unit) for unit in ("slurmctld", "slurmd"))),
        PUBLIC_PATHS.always(SLURM_CONF, NODE_SPOOL),
    ),
)
