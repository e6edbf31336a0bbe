"""mpirun inside a Slurm allocation, for an Open MPI whose ranks srun cannot start."""

from cluster_setup.launch import mpirun
from cluster_setup.launch.job import Job, lines

# The allocation has one task on each node, for mpirun's daemon. Open MPI would take that for the number of slots.
_PLACES = """\
hosts=($(scontrol show hostnames "$SLURM_JOB_NODELIST"))
export SLURM_TASKS_PER_NODE="{ranks}(x${{#hosts[@]}})" SLURM_MPI_TYPE=none SLURM_OVERLAP=1
export CLUSTER_SETUP_MASTER=${{hosts[0]}} MASTER_PORT={port}
"""


def script(job: Job) -> str:
    """Bash for the allocation's first node. The hosts are named for an Open MPI that was built without Slurm."""
    ranks = job.hosts[0].ranks
    return (
        _PLACES.format(ranks=ranks, port=job.port_or_slurms)
        + "exec "
        + lines(
            [*mpirun.command(job), "-x", "CLUSTER_SETUP_MASTER", "-x", "MASTER_PORT"],
            f'--host "$(IFS=,; echo "${{hosts[*]/%/:{ranks}}}")"',
            job.rank(mpirun.MANGLED),
        )
    )
