"""The checks of the launch environment."""

from cluster_setup.core.diagnosis.check import Diagnosis
from cluster_setup.features.mpi import check_interfaces, check_mpirun

DIAGNOSIS = Diagnosis((check_interfaces.CHECK, check_mpirun.CHECK))
