"""mpirun inside a Slurm allocation, for an Open MPI whose ranks srun cannot start."""

from cluster_setup.core.shell import Shell, lines, sh
from cluster_setup.features.jobs.launchers import mpirun
from cluster_setup.features.jobs.launchers.job import Job, executing


def script(job: Job) -> Shell:
    """Bash for the allocation's first node. The hosts are named for an Open MPI that was built without Slurm."""
    ranks = job.hosts[0].ranks
    return lines(
        sh('hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | paste -sd ,)'),
        # The allocation has one task on each node, for mpirun's daemon. Open MPI would take that for the slots.
        sh("export SLURM_TASKS_PER_NODE={tasks}", tasks=f"{ranks}(x{len(job.hosts)})"),
        sh("export SLURM_MPI_TYPE=none SLURM_OVERLAP=1"),
        sh("export CLUSTER_SETUP_MASTER=${hosts%%,*} MASTER_PORT={port}", port=job.port_or_slurms),
        sh("slots=:{ranks}", ranks=ranks),
        executing(
            [*mpirun.command(job), "-x", "CLUSTER_SETUP_MASTER", "-x", "MASTER_PORT"],
            sh('--host "${hosts//,/$slots,}$slots"'),
            job.rank(mpirun.MANGLED),
        ),
    )
