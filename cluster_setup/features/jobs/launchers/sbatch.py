"""A batch script. It runs a torchrun on each node, which meet by c10d; without torchrun, it runs a task per rank."""

from cluster_setup.core.paths import ENV_SH
from cluster_setup.core.shell import Shell, lines, sh, sh_file, words
from cluster_setup.features.jobs.launchers import allocation, srun, torchrun
from cluster_setup.features.jobs.launchers.job import STOP_ON_ERRORS, Job, Launcher, exec_command

_NO_OUTPUT = "--output=/dev/null"  # The script opens its output itself.


def batch_script(job: Job) -> Shell:
    """Return the text that is submitted to sbatch."""
    assert job.queue
    if job.has_torchrun:
        size = srun.per_node(job, job.queue)
        # The script runs on the job's first node.
        endpoint = sh('--rdzv_endpoint="$CLUSTER_SETUP_ADDRESS":{port}', port=job.port_in_allocation)
        step = exec_command(
            ["srun", "--kill-on-bad-exit", "--mpi=none", *size, *job.from_env("torchrun")],
            [sh('--nnodes="$SLURM_JOB_NUM_NODES"'), f"--nproc_per_node={job.hosts[0].ranks}"],
            ["--rdzv_backend=c10d", sh('--rdzv_id="$SLURM_JOB_ID"'), endpoint],
            torchrun.program(job),
        )
    elif job.queue.through_mpirun:
        size, step = srun.per_node(job, job.queue), allocation.script(job)
    else:
        size = (srun.per_node if srun.is_overbooked(job, job.queue) else srun.per_rank)(job, job.queue)
        step = exec_command(["srun", "--kill-on-bad-exit", *srun.per_rank(job, job.queue)], srun.rank(job))
    options = (f"--job-name={job.name}", *size, *job.queue.options, _NO_OUTPUT, *job.arguments)
    return lines(
        sh("#!/bin/bash"),
        *(words(sh("#SBATCH"), option) for option in options),
        sh(". {path}", path=ENV_SH),
        STOP_ON_ERRORS,
        sh_file(__name__, "open_output.sh", directory=job.queue.directory, name=job.name),
        sh("{step}\n", step=step),
    )


def detached(job: Job) -> Shell:
    """Return a script that submits the job, and prints a line with its ID and the path of its output."""
    return lines(STOP_ON_ERRORS, _submission(job), sh("""printf '%s %s\\n' "$id" "$(find_output)\""""))


def script(job: Job) -> Shell:
    """Return a script that submits the job, and follows its output until it ends."""
    submission = _submission(job, f"--job-name={job.name}", _NO_OUTPUT, "--no-requeue")
    return lines(submission, sh_file(__name__, "follow.sh"))


def _submission(job: Job, *options: str) -> Shell:
    assert job.queue
    submit = sh("printf %s {script} | sbatch --parsable {options}", script=batch_script(job).quoted, options=options)
    return sh_file(__name__, "submit.sh", submit=submit, directory=job.queue.directory, name=job.name)


LAUNCHER = Launcher("sbatch", script, queues="always")
