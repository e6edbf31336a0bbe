"""Every program through every launcher."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cluster_setup.core.remote import Fleet, NodeError, Remote
from cluster_setup.core.results import Finding, JobResult, SmokeResult
from cluster_setup.core.survey import Survey
from cluster_setup.features.accelerators import survey as detect
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings
from cluster_setup.features.jobs.launchers import LAUNCHERS, Launcher
from cluster_setup.features.slurm import node_states
from cluster_setup.features.smoke.bench import Bench, Route
from cluster_setup.features.smoke.program import Program, programs
from cluster_setup.features.smoke.verdict import Failure

FALLBACK_ADVICE = "Choose other ports with `rdma_ports`, or set `rdma` to False if sockets will do."

_States = dict[str, node_states.SlurmNode]


@dataclass(frozen=True)
class Attempt:
    """A job that failed."""

    program: Program
    route: Route
    nodes: tuple[str, ...]
    failure: Failure

    @property
    def title(self) -> str:
        return self.program.title(self.route.launcher.name)

    @property
    def finding(self) -> Finding:
        return Finding(
            id="rdma-fallback" if self.failure.fell_back else "smoke-failed",
            nodes=self.failure.nodes,
            cause=f"the smoke job ({self.title}) failed: {self.failure.reason}",
            evidence=self.failure.evidence,
            fix="Run `cluster-setup verify`, which looks for the cause."
            + (f" {FALLBACK_ADVICE}" if self.failure.fell_back else ""),
        )


class Suite:
    def __init__(self, survey: Survey, fleet: Fleet, announce: Callable[[str], None], managed: bool = True) -> None:
        """On a cluster that is not `managed` by us, it uses the job user's own MPI, and no hostfile."""
        self.survey, self.fleet, self.announce = survey, fleet, announce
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

    def run(self, nodes: list[str], slurm: bool, only: Launcher | None = None) -> SmokeResult:
        """Through mpirun and srun, unless `only` is given."""
        try:
            self._train(nodes, slurm, only)
        except NodeError as error:
            self.obstacles.append(error.finding(self.cluster.head.name))
        return SmokeResult(not self.failures and not self.obstacles, self.bench.user, tuple(self._jobs))

    def repeat(self, attempt: Attempt, nodes: Sequence[str], seconds: int) -> Failure | None:
        verdict = self.bench.run(attempt.program, nodes, attempt.route, seconds + attempt.program.start_seconds // 3)
        return verdict if isinstance(verdict, Failure) else None

    def _train(self, nodes: list[str], slurm: bool, only: Launcher | None) -> None:
        states = self._slurm_states(nodes) if slurm and nodes else {}
        taken = {node: f"is {state.state}" for node, state in states.items() if state.is_busy or state.is_set_aside}
        taken = self._held(nodes) | taken
        launchers = [only] if only else [LAUNCHERS["mpirun"], *([LAUNCHERS["srun"]] if states else [])]
        chosen = list(programs(self.survey, nodes, only))
        for each, group in chosen:
            usable = [node for node in group if node not in taken]
            for launcher in launchers if usable else ():
                if launcher.goes_through_slurm(slurm):
                    self._queue(each, usable, launcher, states)
                else:
                    self._job(each, usable, Route(launcher))
            skipped = [node for node in group if node in taken]
            reason = ", ".join(f"{node} {taken[node]}" for node in skipped)
            for launcher in launchers if skipped else ():
                self._record(each, launcher.name, skipped, status="skipped", reason=reason)
        if only and nodes and not chosen:
            cause = f"no environment has what it takes to prove {only.name}"
            fix = f"Add one with {only.module} to `conda_envs`, and provision. The job trains with torch or tensorflow."
            self.obstacles.append(Finding(id="launcher-missing", nodes=(), cause=cause, fix=fix))
        self._note_unproven(nodes, {node for each, group in chosen if each.devices for node in group})

    def _held(self, nodes: Sequence[str]) -> dict[str, str]:
        """Asked anew, since provisioning may have taken an hour."""

        def holders(remote: Remote) -> tuple[str, ...]:
            own = self.cluster.by_name[remote.name].settings[AcceleratorNodeSettings]
            container = self.survey.facts[remote.name].container
            return detect.read(remote.batch([detect.question(own)])[0].stdout, own, True, container).holders

        now, _ = self.fleet.each((node for node in nodes if self.survey.facts[node][Stack].devices), holders)
        return {node: f"has its devices held by {found[0]}" for node, found in now.items() if found}

    def _note_unproven(self, nodes: Sequence[str], tried: Collection[str]) -> None:
        for node in nodes:
            stack = self.survey.facts[node][Stack]
            if trouble := stack.trouble:
                self.obstacles.append(trouble.finding(node))
            elif stack.devices and node not in tried:
                cause = f"its {stack.accelerator.title}s are unproven: no job has run on them"
                fix = "Add an environment with a torch for them to `conda_envs`, or test them with a job of your own."
                self.warnings.append(
                    Finding(id="accelerator-unproven", severity="warning", nodes=(node,), cause=cause, fix=fix)
                )

    def _slurm_states(self, nodes: list[str]) -> _States:
        head = self.cluster.head.name
        try:
            states = node_states.ask(self.fleet[head], self.survey, nodes)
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

    def _queue(self, program: Program, nodes: Sequence[str], launcher: Launcher, states: _States) -> None:
        free = {node: states[node] for node in nodes if node in states and states[node].is_free}
        for partition, members in node_states.allocations(free):
            self._job(program, members, Route(launcher, partition, {node: free[node].name for node in free}))

    def _job(self, program: Program, nodes: Sequence[str], route: Route) -> None:
        launcher = route.launcher.name
        if any(attempt.failure.hung for attempt in self.failures):
            self._record(program, launcher, nodes, status="skipped", reason="an earlier job hung")
            return
        self.announce(program.title(launcher))
        verdict = self.bench.run(program, nodes, route, 45 + program.start_seconds + len(nodes) // 2)
        if not isinstance(verdict, Failure):
            figures = verdict.model_dump(include={"transport", "world_size", "losses", "latency_us", "bandwidth_mb_s"})
            self._record(program, launcher, nodes, status="passed", **figures)
        elif route.partition and node_states.NO_ROOM.search(verdict.evidence):
            self._record(program, launcher, nodes, status="skipped", reason="another job took the nodes first")
        else:
            transport = "sockets" if verdict.fell_back else ""
            self._record(program, launcher, nodes, status="failed", reason=verdict.reason, transport=transport)
            self.failures.append(Attempt(program, route, tuple(nodes), verdict))

    def _record(self, program: Program, launcher: str, nodes: Sequence[str], **outcome: Any) -> None:
        backend = program.backend
        self._jobs.append(
            JobResult(
                program=program.name, env=program.env, launcher=launcher, nodes=tuple(nodes), backend=backend, **outcome
            )
        )
