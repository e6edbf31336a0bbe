"""PyTorch's launcher without Slurm: one on each node, started by SSH."""

from dataclasses import replace
from shlex import join, quote

from cluster_setup.launch.job import Job, Launcher

_MANGLED = r"\$|^:$"  # It fills in ${local_rank}. The colon is srun's, under sbatch.
_SCRIPT = """\
trap 'exit 1' USR1
torchrun={torchrun}
rank={rank}
node=0
for host in {hosts}; do
    ssh -n "${{host%:*}}" "$torchrun --node_rank=$node --nproc_per_node=${{host#*:}} $rank" || kill -USR1 $$ &
    node=$((node + 1))
done
wait
"""


def program(job: Job) -> list[str]:
    """The end of torchrun's arguments. Without the dashes it would find fault with those of the rank."""
    # The ranks inherit the mark, and torchrun would name `env` as what has failed.
    return ["--no_python", "--", *replace(job, mark=()).rank(_MANGLED)]


def script(job: Job) -> str:
    meeting = (f"--nnodes={len(job.hosts)}", f"--master_addr={job.hosts[0].address}", f"--master_port={job.port}")
    torchrun = join([*job.from_env("torchrun"), *meeting, *job.arguments])
    return _SCRIPT.format(
        torchrun=quote(torchrun), rank=quote(join(program(job))), hosts=job.host_list.replace(",", " ")
    )


LAUNCHER = Launcher("torchrun", script, module="torch", in_env=True, framework="torch")
