"""Slurm's launcher. It is given no `--mpi`, so that the job proves what a user's plain `srun` does."""

from math import ceil

from cluster_setup.launch.job import Job

QUEUE_SECONDS = 15


def srun(job: Job, partition: str, nodes: list[str]) -> list[str]:
    """`nodes` are Slurm's names for the job's hosts."""
    return [
        *("timeout", "--kill-after=5", str(job.seconds + QUEUE_SECONDS), "srun"),
        *(f"--job-name={job.name}", f"--partition={partition}", f"--nodelist={','.join(nodes)}"),
        *(f"--nodes={len(job.hosts)}", f"--ntasks={len(job.hosts) * job.per_host}"),
        # A node may have fewer cores than devices, and then refuses a number of tasks per node.
        *([f"--gres={job.gres}", "--overcommit"] if job.gres else ["--ntasks-per-node=1"]),
        *(f"--chdir={job.directory}", "--kill-on-bad-exit"),
        *(f"--immediate={QUEUE_SECONDS}", f"--time={ceil(job.seconds / 60)}"),
        *job.command,
    ]
