"""Slurm's launcher. It is given no `--mpi`, since the default in our slurm.conf is PMIx."""

from cluster_setup.launch.job import Job, Launcher, Queue, lines

MANGLED = "^:$"  # It begins another part of a heterogeneous job.


def tasks(job: Job, queue: Queue) -> list[str]:
    """A task for each rank."""
    each, size = job.hosts[0].ranks, [f"--nodes={len(job.hosts)}", f"--ntasks={job.ranks}"]
    if each * queue.per_rank > queue.processors:  # Such a node refuses a number of tasks per node.
        return [*size, "--overcommit"]
    return [*size, f"--ntasks-per-node={each}", f"--cpus-per-task={queue.per_rank}"]


def rank(job: Job) -> list[str]:
    return job.rank(MANGLED, *(("--port", str(job.port)) if job.port else ()))


def script(job: Job) -> str:
    assert job.queue
    own = ["srun", *tasks(job, job.queue), *job.queue.options, "--kill-on-bad-exit"]
    return "exec " + lines(own, [*job.arguments, f"--job-name={job.name}"], rank(job))


LAUNCHER = Launcher("srun", script, queues="always")
