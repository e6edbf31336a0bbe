"""Starting one program as many ranks."""

from cluster_setup.launch.job import Job, as_login, rank_wrapper
from cluster_setup.launch.mpirun import mpirun
from cluster_setup.launch.srun import srun

__all__ = ["Job", "as_login", "mpirun", "rank_wrapper", "srun"]
