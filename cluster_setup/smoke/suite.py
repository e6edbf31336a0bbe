"""Every program through every launcher."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from cluster_setup.accelerators import detect
from cluster_setup.engine import Fleet, NodeError, Remote
from cluster_setup.launch import Job, mpirun, srun
from cluster_setup.results import Finding, JobResult, SmokeResult
from cluster_setup.smoke import slurm_nodes
from cluster_setup.smoke.bench import MPI, Bench, Program, pytorch
from cluster_setup.smoke.verdict import Failure
from cluster_setup.survey import Survey
from cluster_setup.survey.paths import HOSTFILE

Launcher = Callable[[Job], list[str]]


@dataclass(frozen=True)
class Attempt:
    """A job that failed."""

    program: Program
    launcher: str
    start: Launcher
    nodes: tuple[str, ...]
    failure: Failure

    @property
    def title(self) -> str:
        return self.program.title(self.launcher)

    @property
    def finding(self) -> Finding:
        return Finding(
            id="smoke-failed",
            nodes=self.failure.nodes,
            cause=f"the smoke job ({self.title}) failed: {self.failure.reason}",
            evidence=self.failure.evidence,
            fix="Run `cluster-setup verify`, which looks for the cause.",
        )


class Suite:
    def __init__(self, survey: Survey, fleet: Fleet, announce: Callable[[str], None], managed: bool = True) -> None:
        """On a cluster that is not `managed` by us, it uses the job user's own MPI, and no hostfile."""
        self.survey, self.fleet, self.announce, self.managed = survey, fleet, announce, managed
        self.cluster, self.bench = survey.cluster, Bench(survey, fleet, managed)
        self.failures: list[Attempt] = []
        self.obstacles: list[Finding] = []
        """What kept a job from being tried."""
        self.warnings: list[Finding] = []
        self._jobs: list[JobResult] = []

    @contextmanager
    def prepared(self, nodes: Sequence[str]) -> Iterator[list[str]]:
        """Put the programs on the nodes, the head among them. Yield those that can compute."""
        try:
            ready, errors = self.fleet.each(nodes, self.bench.set_up)
            self.obstacles += [error.finding(node) for node, error in errors.items()]
            usable = ready if self.cluster.head.name in ready else ()
            yield [node for node in usable if self.cluster.computes(self.cluster.by_name[node])]
        finally:
            self.fleet.each(nodes, self.bench.clear)

    def run(self, nodes: list[str], slurm: bool) -> SmokeResult:
        try:
            self._train(nodes, slurm)
        except NodeError as error:
            self.obstacles.append(error.finding(self.cluster.head.name))
        return SmokeResult(not self.failures and not self.obstacles, self.bench.user, tuple(self._jobs))

    def repeat(self, attempt: Attempt, nodes: Sequence[str], seconds: int) -> Failure | None:
        verdict = self.bench.run(attempt.program, nodes, attempt.start, seconds + attempt.program.start_seconds // 3)
        return verdict if isinstance(verdict, Failure) else None

    def _train(self, nodes: list[str], slurm: bool) -> None:
        states = self._slurm_states(nodes) if slurm and nodes else {}
        taken = {node: f"is {state.state}" for node, state in states.items() if state.is_busy or state.is_set_aside}
        taken = self._held(nodes) | taken
        program, hostfile = (self.survey.head.distro.mpirun, HOSTFILE) if self.managed else ("mpirun", None)
        by_ssh = partial(mpirun, program=program, hostfile=hostfile, user=self.bench.user)
        programs = list(self._programs(nodes))
        for each, group in programs:
            if direct := [node for node in group if node not in taken]:
                self._job(each, "mpirun", direct, by_ssh)
            free = {node: states[node] for node in direct if node in states and states[node].is_free}
            for partition, members in slurm_nodes.allocations(free):
                names = [free[node].name for node in members]
                self._job(each, "srun", members, partial(srun, partition=partition, nodes=names))
            skipped = [node for node in group if node in taken]
            reason = ", ".join(f"{node} {taken[node]}" for node in skipped)
            for launcher in ("mpirun", *(["srun"] if states else [])) if skipped else ():
                self._record(each, launcher, skipped, status="skipped", reason=reason)
        self._note_unproven(nodes, {node for each, group in programs if each.devices for node in group})

    def _held(self, nodes: Sequence[str]) -> dict[str, str]:
        """Asked anew, since provisioning may have taken an hour."""

        def holders(remote: Remote) -> tuple[str, ...]:
            own, container = self.cluster.by_name[remote.name].settings, self.survey.facts[remote.name].container
            return detect.read(remote.batch([detect.question(own)])[0].stdout, own, True, container).holders

        now, _ = self.fleet.each((node for node in nodes if self.survey.facts[node].stack.devices), holders)
        return {node: f"has its devices held by {found[0]}" for node, found in now.items() if found}

    def _programs(self, nodes: Sequence[str]) -> Iterator[tuple[Program, list[str]]]:
        """Each with its nodes. Those with the same kind and number of devices train together."""
        yield MPI, list(nodes)
        for name, env in self.cluster.settings.conda_envs.items():
            if any(self.survey.facts[node].envs[name].has_torch for node in nodes):
                groups = defaultdict(list)
                for node in nodes:
                    stack = self.survey.facts[node].stack
                    if env.cpu_only or not (stack.devices or stack.trouble):
                        groups[pytorch(name)].append(node)
                    elif not stack.trouble:
                        groups[pytorch(name, stack.accelerator, len(stack.devices))].append(node)
                yield from groups.items()

    def _note_unproven(self, nodes: Sequence[str], tried: Collection[str]) -> None:
        for node in nodes:
            stack = self.survey.facts[node].stack
            if trouble := stack.trouble:
                self.obstacles.append(trouble.finding(node))
            elif stack.devices and node not in tried:
                cause = f"its {stack.accelerator.title}s are unproven: no job has run on them"
                fix = "Add an environment with a torch for them to `conda_envs`, or test them with a job of your own."
                self.warnings.append(
                    Finding(id="accelerator-unproven", severity="warning", nodes=(node,), cause=cause, fix=fix)
                )

    def _slurm_states(self, nodes: list[str]) -> dict[str, slurm_nodes.SlurmNode]:
        head = self.cluster.head.name
        try:
            states = slurm_nodes.ask(self.fleet[head], self.survey, nodes)
        except NodeError as error:
            self.obstacles.append(error.finding(head))
            return {}
        self.obstacles += [
            Finding(
                id="slurm-node-unavailable",
                nodes=(node,),
                cause=f"Slurm will run no job there: the node is {state.state}",
                evidence=state.reason,
                fix="Run `cluster-setup verify`, which looks for the cause.",
            )
            for node, state in states.items()
            if state.is_unwell
        ]
        return states

    def _job(self, program: Program, launcher: str, nodes: Sequence[str], start: Launcher) -> None:
        if any(attempt.failure.hung for attempt in self.failures):
            self._record(program, launcher, nodes, status="skipped", reason="an earlier job hung")
            return
        self.announce(program.title(launcher))
        verdict = self.bench.run(program, nodes, start, 45 + program.start_seconds + len(nodes) // 2)
        if not isinstance(verdict, Failure):
            figures = verdict.model_dump(include={"world_size", "losses", "latency_us", "bandwidth_mb_s"})
            self._record(program, launcher, nodes, status="passed", **figures)
        elif launcher == "srun" and slurm_nodes.NO_ROOM.search(verdict.evidence):
            self._record(program, launcher, nodes, status="skipped", reason="another job took the nodes first")
        else:
            self._record(program, launcher, nodes, status="failed", reason=verdict.reason)
            self.failures.append(Attempt(program, launcher, start, tuple(nodes), verdict))

    def _record(self, program: Program, launcher: str, nodes: Sequence[str], **outcome: Any) -> None:
        backend = program.accelerator.backend if program.env else "mpi"
        self._jobs.append(
            JobResult(
                program=program.name, env=program.env, launcher=launcher, nodes=tuple(nodes), backend=backend, **outcome
            )
        )
