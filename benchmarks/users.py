"""How long the users' commands take on the head, beside Slurm's own."""

from collections.abc import Iterator
from functools import partial

from benchmarks.bench import INSTALLED, USER, Bench, lab
from benchmarks.measure import Figure, Times, at_most, cost

_ROUNDS = 11
_COMMANDS = ("jobs", "jobs first", "logs first", "status", "run --detach -- true")
_QUEUE = 50


def _seconds(bench: Bench, command: str) -> float:
    """Time the command on the head itself, so that the login is left out."""
    timed = f"cd /srv/share; TIMEFORMAT=%R; {{ time {command} >/dev/null 2>&1; }} 2>&1"
    return float(cost(bench.on("n1", timed, USER)).output)


def figures() -> Iterator[Figure]:
    with lab(2, INSTALLED) as bench:
        bench.provision()
        jobs = ("cluster-setup run --per-node 1 -- sleep 10", "srun --nodes 2 sleep 10")
        ours, bare = map(Times, zip(*([_seconds(bench, job) for job in jobs] for _ in range(5)), strict=True))
        yield at_most(1.05, "`run` of a 10 s job on the head, 2 nodes", ours, "`srun`", bare)
        start = "cd /srv/share; cluster-setup run --detach --name first -- sleep 3600"
        cost(bench.on("n1", f"{start}; for _ in $(seq {_QUEUE}); do sbatch --wrap true; done", USER))
        seconds = partial(_seconds, bench)
        for command in _COMMANDS:
            rounds = [(seconds(f"cluster-setup {command}"), seconds("squeue")) for _ in range(_ROUNDS)]
            ours, theirs = (Times(samples) for samples in zip(*rounds, strict=True))
            work, ratio = f"`{command}` on the head, {_QUEUE} jobs waiting", f"{ours.median / theirs.median:.0f}x"
            yield Figure(work, ours, f"`squeue`: {theirs}", ratio, "under 1 s", ours.median < 1)
