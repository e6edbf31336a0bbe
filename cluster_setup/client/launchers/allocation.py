"""Launchers other than srun, inside a Slurm allocation."""

from collections.abc import Callable
from dataclasses import replace
from posixpath import dirname

from cluster_setup.client.launchers import mpirun
from cluster_setup.client.launchers.job import Job, exec_command
from cluster_setup.core.shell import Shell, lines, sh, sh_file


def launch(job: Job) -> Shell | None:
    """Return bash that starts the ranks from the allocation's first node, or None if srun is to start them."""
    return job.launch or (_by_mpirun(job) if job.queue and job.queue.through_mpirun else None)


def by_steps(job: Job, program: Callable[[Job], Shell]) -> Shell:
    """Return bash that runs a launcher which was made for SSH, on the nodes that Slurm will choose.

    Its program is written with placeholders for those nodes. The `ssh` that it finds starts a step instead, so that
    its ranks have the allocation's devices and limits, and end with it.
    """
    assert job.queue
    names = (f"{job.name}.{index}." for index in range(len(job.hosts)))
    hosts = tuple(
        replace(host, name=name, address=name, interface=job.queue.interface)
        for host, name in zip(job.hosts, names, strict=True)
    )
    unplaced = replace(job, hosts=hosts, port=f"{job.name}.port.", queue=None, hostfile=None, shells=frozenset())
    return lines(
        _slots(job),
        sh("port={port}", port=job.port_in_allocation),
        sh_file(
            __name__,
            "by_steps.sh",
            program=str(program(unplaced)),
            placeholder=job.name,
            processors=min(job.hosts[0].ranks * job.queue.per_rank, job.queue.processors),
            ssh=f"{dirname(job.wrapper)}/ssh-by-srun",
        ),
    )


def _slots(job: Job) -> Shell:
    """Return bash that gives Open MPI a slot for each rank. It would count the allocation's one task per node."""
    return lines(
        sh("export SLURM_TASKS_PER_NODE={tasks}", tasks=f"{job.hosts[0].ranks}(x{len(job.hosts)})"),
        sh("export SLURM_MPI_TYPE=none SLURM_OVERLAP=1"),
    )


def _by_mpirun(job: Job) -> Shell:
    """Return bash for an Open MPI whose ranks srun cannot start. It names the hosts, for one built without Slurm."""
    ranks = job.hosts[0].ranks
    return lines(
        sh('hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | paste -sd ,)'),
        _slots(job),
        sh("export CLUSTER_SETUP_MASTER=${hosts%%,*} MASTER_PORT={port}", port=job.port_in_allocation),
        sh("slots=:{ranks}", ranks=ranks),
        exec_command(
            [*mpirun.command(job), "-x", "CLUSTER_SETUP_MASTER", "-x", "MASTER_PORT"],
            sh('--host "${hosts//,/$slots,}$slots"'),
            job.rank(mpirun.MANGLED),
        ),
    )
