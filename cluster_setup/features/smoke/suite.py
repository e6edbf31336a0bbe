"""The smoke job as a whole: every program through every launcher."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cluster_setup.core.remote import Fleet, NodeError, Remote
from cluster_setup.core.results import Finding, JobResult, SmokeResult
from cluster_setup.core.survey import Survey
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings
from cluster_setup.features.accelerators.survey import parse_stack, stack_script
from cluster_setup.features.jobs.launchers import LAUNCHERS, Launcher
from cluster_setup.features.slurm import node_states
from cluster_setup.features.smoke.program import Program, programs
from cluster_setup.features.smoke.runner import Route, Runner
from cluster_setup.features.smoke.verdict import Failure

FALLBACK_ADVICE = "Choose other ports with `rdma_ports`, or set `rdma` to False if sockets will do."

_States = dict[str, node_states.SlurmNode]


@dataclass(frozen=True)
class FailedJob:
    """A program that failed, with its route and nodes, so that it can be run again."""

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
    """Runs the smoke jobs, and collects their results and findings."""

    def __init__(self, survey: Survey, fleet: Fleet, announce: Callable[[str], None], managed: bool = True) -> None:
        """On a cluster that is not `managed` by us, it uses the job user's own MPI, and no hostfile."""
        self.survey, self.fleet, self.announce = survey, fleet, announce
        self.cluster, self.runner = survey.cluster, Runner(survey, fleet, managed)
        self.failures: list[FailedJob] = []
        self.obstacles: list[Finding] = []
        """What kept a job from being tried."""
        self.warnings: list[Finding] = []
        self._jobs: list[JobResult] = []

    @contextmanager
    def prepared(self, nodes: Sequence[str]) -> Iterator[list[str]]:
        """Put the programs on the nodes, the head among them. Yield those that can compute."""
        try:
            ready, errors = self.fleet.each(nodes, self.runner.set_up)
            self.obstacles += [error.finding(node) for node, error in errors.items()]
            usable = ready if self.cluster.head.name in ready else ()
            yield [node for node in usable if self.cluster.computes(self.cluster.by_name[node])]
        finally:
            self.fleet.each(nodes, self.runner.clean_up)

    def run(self, nodes: list[str], slurm: bool, only: Launcher | None = None) -> SmokeResult:
        """Run each program on the nodes through mpirun and, with `slurm`, srun; or else through `only`."""
        try:
            self._train(nodes, slurm, only)
        except NodeError as error:
            self.obstacles.append(error.finding(self.cluster.head.name))
        return SmokeResult(not self.failures and not self.obstacles, self.runner.user, tuple(self._jobs))

    def repeat(self, job: FailedJob, nodes: Sequence[str], seconds: int) -> Failure | None:
        """Run a failed job again on these nodes. Return None if it passes."""
        verdict = self.runner.run(job.program, nodes, job.route, seconds + job.program.start_seconds // 3)
        return verdict if isinstance(verdict, Failure) else None

    def _train(self, nodes: list[str], slurm: bool, only: Launcher | None) -> None:
        states = self._slurm_states(nodes) if slurm and nodes else {}
        taken = {node: f"is {state.state}" for node, state in states.items() if state.is_busy or state.is_set_aside}
        taken = self._device_holders(nodes) | taken
        launchers = [only] if only else [LAUNCHERS["mpirun"], *([LAUNCHERS["srun"]] if states else [])]
        chosen = list(programs(self.survey, nodes, only))
        for program, group in chosen:
            usable = [node for node in group if node not in taken]
            for launcher in launchers if usable else ():
                if launcher.goes_through_slurm(slurm):
                    self._run_through_slurm(program, usable, launcher, states)
                else:
                    self._run_job(program, usable, Route(launcher))
            skipped = [node for node in group if node in taken]
            reason = ", ".join(f"{node} {taken[node]}" for node in skipped)
            for launcher in launchers if skipped else ():
                self._record(program, launcher.name, skipped, status="skipped", reason=reason)
        if only and nodes and not chosen:
            cause = f"no environment has the packages to test {only.name}"
            fix = f"Add one with {only.module} to `conda_envs`, and provision. The job trains with torch or tensorflow."
            self.obstacles.append(Finding(id="launcher-missing", nodes=(), cause=cause, fix=fix))
        self._note_unproven(nodes, {node for program, group in chosen if program.devices for node in group})

    def _device_holders(self, nodes: Sequence[str]) -> dict[str, str]:
        """Say for each node whose devices are in use what holds them. The survey may be an hour old, so ask again."""

        def holders(remote: Remote) -> tuple[str, ...]:
            settings = self.cluster.by_name[remote.name].settings[AcceleratorNodeSettings]
            container = self.survey.facts[remote.name].container
            return parse_stack(remote.batch([stack_script(settings)])[0].stdout, settings, True, container).holders

        now, _ = self.fleet.each((node for node in nodes if self.survey.facts[node][Stack].devices), holders)
        return {node: f"has its devices held by {found[0]}" for node, found in now.items() if found}

    def _note_unproven(self, nodes: Sequence[str], tried: Collection[str]) -> None:
        """Report the nodes whose accelerators do not work, or are not among those that a job has `tried`."""
        for node in nodes:
            stack = self.survey.facts[node][Stack]
            if trouble := stack.trouble:
                self.obstacles.append(trouble.finding(node))
            elif stack.devices and node not in tried:
                cause = f"the node's {stack.accelerator.title}s are unproven: no job has run on them"
                fix = "Add an environment with a torch for them to `conda_envs`, or test them with a job of your own."
                self.warnings.append(
                    Finding(id="accelerator-unproven", severity="warning", nodes=(node,), cause=cause, fix=fix)
                )

    def _slurm_states(self, nodes: list[str]) -> _States:
        """Return the nodes' states in Slurm, and report those that are faulty."""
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
                cause=f"Slurm will run no job on the node, which is {state.state}",
                evidence=state.reason,
                fix="Run `cluster-setup verify`, which looks for the cause.",
            )
            for node, state in states.items()
            if state.is_faulty
        ]
        return states

    def _run_through_slurm(self, program: Program, nodes: Sequence[str], launcher: Launcher, states: _States) -> None:
        free = {node: states[node] for node in nodes if node in states and states[node].is_free}
        for partition, members in node_states.covering_partitions(free):
            self._run_job(program, members, Route(launcher, partition, {node: free[node].name for node in free}))

    def _run_job(self, program: Program, nodes: Sequence[str], route: Route) -> None:
        launcher = route.launcher.name
        if any(job.failure.hung for job in self.failures):
            self._record(program, launcher, nodes, status="skipped", reason="an earlier job hung")
            return
        self.announce(program.title(launcher))
        verdict = self.runner.run(program, nodes, route, 45 + program.start_seconds + len(nodes) // 2)
        if not isinstance(verdict, Failure):
            figures = verdict.model_dump(include={"transport", "world_size", "losses", "latency_us", "bandwidth_mb_s"})
            self._record(program, launcher, nodes, status="passed", **figures)
        elif route.partition and node_states.NO_ROOM.search(verdict.evidence):
            self._record(program, launcher, nodes, status="skipped", reason="another job took the nodes first")
        else:
            transport = "sockets" if verdict.fell_back else ""
            self._record(program, launcher, nodes, status="failed", reason=verdict.reason, transport=transport)
            self.failures.append(FailedJob(program, route, tuple(nodes), verdict))

    def _record(self, program: Program, launcher: str, nodes: Sequence[str], **outcome: Any) -> None:
        backend = program.backend
        self._jobs.append(
            JobResult(
                program=program.name, env=program.env, launcher=launcher, nodes=tuple(nodes), backend=backend, **outcome
            )
        )
