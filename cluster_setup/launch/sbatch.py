"""A batch script. It runs a torchrun on each node, which meet by c10d; or with no torchrun at hand, a task per rank."""

from shlex import quote

from cluster_setup.launch import allocation, srun, torchrun
from cluster_setup.launch.job import Job, Launcher, lines
from cluster_setup.survey.paths import ENV_SH

# The file is opened anew each time, since NFS shows only then what another node has written.
_FOLLOW = r"""echo "Submitted batch job $id, with its output in $output" >&2
: >>"$output" # Or NFS may remember that it is not there.
trap '' TERM # Whoever stops this also cancels the job, whose last output is still to be shown.
shown=0
show() {
    size=$(stat -c %s - 2>/dev/null <"$output") || return 0
    tail -c +$((shown + 1)) "$output" | head -c $((size - shown))
    shown=$size
}
until jobs=$(squeue --noheader --name="$name") && [ -z "$jobs" ]; do show 2>/dev/null; sleep 1; done
show
[[ $(scontrol --oneliner show job "$id") =~ \ JobState=([A-Z_]+).*\ ExitCode=([0-9]+):([0-9]+) ]] || exit
set -- "${BASH_REMATCH[@]:1}"
[ "$1" != COMPLETED ] || exit 0
echo "Slurm's job $id ended as $1" >&2
exit $(($2 ? $2 : $3 ? 128 + $3 : 1))
"""


def output(job: Job, id: str) -> str:
    assert job.queue
    return f"{job.queue.directory}/slurm-{id}.out"


def batch_script(job: Job) -> str:
    assert job.queue
    if job.has_torchrun:
        size = srun.per_node(job, job.queue)
        # The script runs on the job's first node.
        endpoint = f"$CLUSTER_SETUP_ADDRESS:{job.port_or_slurms}"
        step = "exec " + lines(
            ["srun", "--kill-on-bad-exit", "--mpi=none", *size, *job.from_env("torchrun")],
            f"--nnodes=$SLURM_JOB_NUM_NODES --nproc_per_node={job.hosts[0].ranks}",
            f"--rdzv_backend=c10d --rdzv_id=$SLURM_JOB_ID --rdzv_endpoint={endpoint}",
            torchrun.program(job),
        )
    elif job.queue.through_mpirun:
        size, step = srun.per_node(job, job.queue), allocation.script(job)
    else:
        size = (srun.per_node if srun.is_overbooked(job, job.queue) else srun.per_rank)(job, job.queue)
        step = "exec " + lines(["srun", "--kill-on-bad-exit", *srun.per_rank(job, job.queue)], srun.rank(job))
    options = (f"--job-name={job.name}", *size, *job.queue.options, f"--output={output(job, '%j')}", *job.arguments)
    return "".join(["#!/bin/bash\n", *(f"#SBATCH {quote(each)}\n" for each in options), f". {ENV_SH}\n{step}"])


def submission(job: Job, *options: str) -> str:
    """Prints the job's ID."""
    return f"printf %s {quote(batch_script(job))} | sbatch --parsable {' '.join(map(quote, options))}"


def script(job: Job) -> str:
    own = (f"--job-name={job.name}", f"--output={output(job, '%j')}", "--no-requeue")
    return f"name={job.name}; id=$({submission(job, *own)}) || exit\noutput={output(job, '$id')}\n{_FOLLOW}"


LAUNCHER = Launcher("sbatch", script, queues="always")
