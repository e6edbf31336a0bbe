"""mpirun inside a Slurm allocation, for an Open MPI whose ranks srun cannot start."""

from cluster_setup.core.shell import Shell, lines, sh
from cluster_setup.features.jobs.launchers import mpirun
from cluster_setup.features.jobs.launchers.job import Job, exec_command


def script(job: Job) -> Shell:
    """Return bash for the allocation's first node. It names the hosts, for an Open MPI built without Slurm."""
    ranks = job.hosts[0].ranks
    return lines(
        sh('hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | paste -sd ,)'),
        # The allocation has one task on each node, for mpirun's daemon. Open MPI would take that for the slots.
        sh("export SLURM_TASKS_PER_NODE={tasks}", tasks=f"{ranks}(x{len(job.hosts)})"),
        sh("export SLURM_MPI_TYPE=none SLURM_OVERLAP=1"),
        sh("export CLUSTER_SETUP_MASTER=${hosts%%,*} MASTER_PORT={port}", port=job.port_in_allocation),
        sh("slots=:{ranks}", ranks=ranks),
        exec_command(
            [*mpirun.command(job), "-x", "CLUSTER_SETUP_MASTER", "-x", "MASTER_PORT"],
            sh('--host "${hosts//,/$slots,}$slots"'),
            job.rank(mpirun.MANGLED),
        ),
    )
