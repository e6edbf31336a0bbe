"""A directory on every node that holds the smoke job's programs, and runs them."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from shlex import quote

from cluster_setup.accelerators import CPU, Accelerator
from cluster_setup.engine import Fleet, NodeError, Remote, Script
from cluster_setup.launch import Job, as_login, rank_wrapper
from cluster_setup.smoke.verdict import Failure, Result, Trace, judge
from cluster_setup.survey import Survey

# Not under /tmp, which may be mounted noexec.
_HOME = "/var/lib/cluster-setup"


@dataclass(frozen=True)
class Program:
    name: str
    env: str | None
    command: tuple[str, ...]
    start_seconds: int = 0
    """What loading its framework may take."""
    accelerator: Accelerator = CPU
    devices: int = 0
    """On each node. It has a rank for each, or else one on the CPU."""

    def title(self, launcher: str) -> str:
        on = f" on {self.accelerator.title}s" if self.devices else ""
        return f"{self.name}{f' in {self.env}' if self.env else ''}{on} through {launcher}"


MPI = Program("mpi", None, ("./train_mpi",))


def pytorch(env: str, accelerator: Accelerator = CPU, devices: int = 0) -> Program:
    command = ("python", "train_torch.py", accelerator.torch_device, accelerator.backend)
    return Program("pytorch", env, command, 135 + 10 * devices, accelerator, devices)


class Bench:
    def __init__(self, survey: Survey, fleet: Fleet, managed: bool) -> None:
        self.survey, self.fleet, self.managed = survey, fleet, managed
        self.directory = f"{_HOME}/smoke.{secrets.token_hex(4)}"
        self.user = survey.cluster.job_user

    def set_up(self, node: Remote) -> None:
        programs = files(__package__).joinpath("programs")
        texts = {name: programs.joinpath(name).read_text() for name in ("record.sh", "train_mpi.c", "train_torch.py")}
        write = "\n".join(
            f"printf %s {quote(text)} >{name}" for name, text in (texts | {"rank.sh": rank_wrapper()}).items()
        )
        mpicc = self.survey.facts[node.name].distro.mpicc if self.managed else "mpicc"
        build = ["sh", "-c", f"cd {self.directory} && TMPDIR=. {mpicc} -std=gnu99 -O2 -o train_mpi train_mpi.c"]
        scripts = [
            # What a killed run left goes too.
            Script(f"mkdir -p {_HOME}; find {_HOME} -maxdepth 1 -name 'smoke.*' -mtime +0 -exec rm -rf {{}} +"),
            Script(f"install -d -m 700 -o {quote(self.user)} {self.directory}"),
            Script(f"set -e; cd {self.directory}\n{write}", user=self.user),
            Script(as_login(self.user, build), timeout=120),
        ]
        for outcome in node.batch(scripts):
            if not outcome.ok:
                fix = (
                    "It needs the job user, a C compiler and Open MPI's mpicc. `cluster-setup provision` sets them up."
                )
                raise NodeError("the smoke job cannot be prepared", outcome.complaint, fix, id="smoke-failed")

    def clear(self, node: Remote) -> None:
        node.run(f"rm -rf {self.directory}; rmdir {_HOME}")

    def run(
        self, program: Program, nodes: Sequence[str], launcher: Callable[[Job], list[str]], seconds: int
    ) -> Result | Failure:
        cluster, name = self.survey.cluster, secrets.token_hex(4)
        env = ("--env", f"{cluster.settings.conda_prefix}/envs/{program.env}") if program.env else ()
        seconds *= self.fleet.pace
        port = 20000 + secrets.randbelow(9000)  # Below the ports that the kernel hands out, and torchrun's 29500.
        master = ("--master", self.survey.addresses[nodes[0]], "--port", str(port))
        rank = ("bash", "rank.sh", *env, *master, *(() if program.devices else ("--cpu",)), *program.command)
        job = Job(
            name="cluster-setup-smoke",
            hosts=tuple(cluster.by_name[node].label for node in nodes),
            command=("/bin/sh", "record.sh", name, str(seconds), *rank),
            directory=self.directory,
            seconds=seconds + 10,
            per_host=program.devices or 1,
            gres=f"{program.accelerator.gres}:{program.devices}" if program.devices else "",
        )
        outcome = self.fleet[cluster.head.name].run(as_login(self.user, launcher(job)), timeout=job.seconds + 60)
        stems = [f"{self.directory}/{name}.{local}" for local in range(job.per_host)]
        reads = [Script(f"tail -c 20000 {stem}.{kind}", user=self.user) for stem in stems for kind in ("end", "log")]

        def collect(node: Remote) -> list[Trace]:
            answers = node.batch(reads)
            return list(map(Trace.parse, answers[::2], answers[1::2]))

        traces, errors = self.fleet.each(nodes, collect)
        for node, error in errors.items():
            return Failure((node,), f"during the job, the node {error.cause}", error.evidence)
        return judge(traces, outcome, cluster.head.name, on_devices=bool(program.devices))
