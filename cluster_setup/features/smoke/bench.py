"""A directory on every node that holds the smoke job's programs, and runs them."""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from math import ceil

from cluster_setup.core.paths import HOSTFILE, STATE
from cluster_setup.core.remote import Fleet, NodeError, Remote, Script
from cluster_setup.core.remote.login import as_login
from cluster_setup.core.shell import Shell, lines, sh, sh_file
from cluster_setup.core.survey import Survey
from cluster_setup.features.conda.settings import CondaSettings
from cluster_setup.features.conda.state import EnvLocation
from cluster_setup.features.jobs.launchers import (
    LISTENING,
    SOCKETS_ONLY,
    Host,
    Job,
    Launcher,
    Queue,
    free_ports,
    tensorflow,
    wrapper_files,
    write_files,
)
from cluster_setup.features.mpi.survey import Mpi
from cluster_setup.features.rdma import selection
from cluster_setup.features.slurm.survey import processors
from cluster_setup.features.smoke.program import Program
from cluster_setup.features.smoke.verdict import Failure, Result, Trace, judge

_PROGRAMS = ("record.sh", "train_mpi.c", "train_torch.py", "train_tensorflow.py", "traffic.py", "with_horovod.py")
_QUEUE_SECONDS = 15


@dataclass(frozen=True)
class Route:
    """How a job is started."""

    launcher: Launcher
    partition: str = ""
    """Empty: not through Slurm."""
    names: Mapping[str, str] = field(default_factory=dict)
    """Slurm's, for the nodes."""


class Bench:
    def __init__(self, survey: Survey, fleet: Fleet, managed: bool) -> None:
        self.survey, self.fleet, self.managed = survey, fleet, managed
        self.directory = f"{STATE}/smoke.{secrets.token_hex(4)}"
        self.user = survey.cluster.job_user
        self._taken_ports: set[int] = set()

    def set_up(self, node: Remote) -> None:
        programs = files(__package__).joinpath("programs")
        texts = {name: programs.joinpath(name).read_text() for name in _PROGRAMS} | wrapper_files()
        mpi = self.survey.facts[node.name][Mpi]
        build = self._build(mpi.mpicc if self.managed or mpi.theirs else "mpicc")
        listening, *outcomes = node.batch(
            [
                Script(LISTENING),
                Script(sh_file(__name__, "make_bench.sh", directory=self.directory, user=self.user)),
                Script(write_files(self.directory, texts), user=self.user),
                Script(as_login(self.user, ["bash", "-c", build.quoted]), timeout=120),
            ]
        )
        self._taken_ports.update(map(int, re.findall(r"\d+", listening.stdout)))
        for outcome in outcomes:
            if not outcome.ok:
                fix = (
                    "It needs the job user, a C compiler and Open MPI's mpicc. `cluster-setup provision` sets them up."
                )
                raise NodeError("the smoke job cannot be prepared", outcome.complaint, fix, id="smoke-failed")

    def clear(self, node: Remote) -> None:
        node.run(sh("remove_tree {path}; rmdir --ignore-fail-on-non-empty {state}", path=self.directory, state=STATE))

    def run(self, program: Program, nodes: Sequence[str], route: Route, seconds: int) -> Result | Failure:
        cluster, name = self.survey.cluster, secrets.token_hex(4)
        seconds *= self.fleet.timeout_scale
        job = self._job(program, nodes, route, name, seconds)
        if program.name == "tensorflow" and route.launcher != tensorflow.LAUNCHER:
            job = tensorflow.configured(job)
        limit = seconds + 10 + (_QUEUE_SECONDS if route.partition else 0)
        script = lines(sh("cd {path} || exit", path=self.directory), route.launcher.program(job))
        start = as_login(self.user, ["timeout", "--kill-after=5", str(limit), "bash", "-c", script.quoted])
        outcome = self.fleet[cluster.head.name].run(start, timeout=limit + 45)
        stems = [f"{self.directory}/{name}.{local}" for local in range(program.devices or 1)]
        paths = [f"{stem}.{kind}" for stem in stems for kind in ("end", "log")]
        reads = [Script(sh("tail -c 20000 {path}", path=path), user=self.user) for path in paths]

        def collect(node: Remote) -> list[Trace]:
            answers = node.batch(reads)
            return list(map(Trace.parse, answers[::2], answers[1::2]))

        traces, errors = self.fleet.each(nodes, collect)
        for node, error in errors.items():
            return Failure((node,), f"during the job, the node {error.cause}", error.evidence)
        # Where others have set up the libraries, sockets may be what they asked for.
        needs_rdma = self.managed and program.can_use_rdma(self.survey, nodes)
        return judge(traces, outcome, cluster.head.name, bool(program.devices), needs_rdma)

    def _build(self, mpicc: str) -> Shell:
        return lines(
            sh("set -euo pipefail; cd {path}", path=self.directory),
            # The compiler that built a site's MPI need not be on the nodes.
            sh("compiler=$({mpicc} --showme:command) || true", mpicc=mpicc),
            sh('command -v "${compiler%% *}" >/dev/null || export OMPI_CC=gcc'),
            sh("TMPDIR=. {mpicc} -std=gnu99 -O2 -o train_mpi train_mpi.c", mpicc=mpicc),
        )

    def _ports(self, count: int) -> int:
        """Choose ports that no service has, and no earlier job of ours, whose ranks may not have gone yet."""
        first = free_ports(self._taken_ports, count)
        self._taken_ports.update(range(first, first + count))
        return first

    def _job(self, program: Program, nodes: Sequence[str], route: Route, name: str, seconds: int) -> Job:
        survey, slots = self.survey, tuple(range(program.devices or 1))
        sockets_only = SOCKETS_ONLY if selection.is_mixed(survey, nodes) else ()
        return Job(
            name=f"cluster-setup-smoke-{name}",
            user=self.user,
            hosts=tuple(Host.of(survey, node, slots) for node in nodes),
            command=program.command,
            env=program.env and EnvLocation(survey.settings[CondaSettings].conda_prefix, program.env).path,
            options=("--dir", self.directory, *(() if program.devices else ("--cpu",)), *sockets_only),
            port=self._ports(2 + len(slots)),
            queue=self._queue(program, nodes, route, ceil((seconds + 10) / 60)) if route.partition else None,
            has_torchrun=program.name == "pytorch",
            wrapper=f"{self.directory}/rank",
            around=("/bin/sh", f"{self.directory}/record.sh", name, str(seconds)),
            mpirun=survey.head[Mpi].mpirun if self.managed or survey.head[Mpi].theirs else "mpirun",
            hostfile=HOSTFILE if self.managed else None,
        )

    def _queue(self, program: Program, nodes: Sequence[str], route: Route, minutes: int) -> Queue:
        batch = route.launcher.name == "sbatch"
        options = (
            *(f"--partition={route.partition}", f"--nodelist={','.join(route.names[node] for node in nodes)}"),
            *([f"--gres={program.accelerator.gres}:{program.devices}"] if program.devices else []),
            f"--time={minutes}",
            f"--deadline=now+{minutes + 1}minutes" if batch else f"--immediate={_QUEUE_SECONDS}",
        )
        facts = [self.survey.facts[node] for node in nodes]
        through_mpirun = not all(each[Mpi].speaks_pmix for each in facts)
        return Queue(options, min(processors(each) for each in facts), 1, self.directory, through_mpirun)
