"""Properties that a job needs, each tested as the job's user and by the job's route."""

from cluster_setup.core.diagnosis.check import Check, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import Exam
from cluster_setup.features.accelerators import check_device_links, check_devices
from cluster_setup.features.clock import checks as clocks
from cluster_setup.features.conda import checks as environments
from cluster_setup.features.daemons import checks as daemons
from cluster_setup.features.hosts import checks as names
from cluster_setup.features.limits import checks as limits
from cluster_setup.features.mpi import check_interfaces, check_mpirun
from cluster_setup.features.munge import checks as munge
from cluster_setup.features.network import check_speed, check_traffic
from cluster_setup.features.rdma import checks as fabric
from cluster_setup.features.scratch import checks as scratch
from cluster_setup.features.shares import checks as shares
from cluster_setup.features.slurm import check_accounting, check_health, check_scheduling
from cluster_setup.features.smoke import checks as collective
from cluster_setup.features.ssh import checks as logins
from cluster_setup.features.users import checks as accounts

# From causes to effects. The checks of a phase run at the same time.
PHASES = (
    (
        accounts.CHECK,
        names.CHECK,
        check_traffic.PORTS,
        check_traffic.PACKETS,
        clocks.CHECK,
        scratch.CHECK,
        daemons.CHECK,
        shares.CHECK,
        logins.CHECK,
        munge.CHECK,
        check_interfaces.CHECK,
        fabric.CHECK,
        check_mpirun.CHECK,
        check_devices.CHECK,
        check_device_links.CHECK,
        environments.CHECK,
    ),
    # A step on a node that cannot run it would get stuck there, or have Slurm drain the node.
    (check_health.CHECK, check_scheduling.CHECK, check_accounting.CHECK, limits.CHECK),
    # These need the nodes and the network to themselves.
    (check_speed.CHECK,),
    (collective.CHECK,),
)

__all__ = ["PHASES", "Check", "Exam", "Skipped", "Symptom"]
