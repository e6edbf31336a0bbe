"""The smoke job as a whole: every program through every launcher."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cluster_setup.client.launchers import LAUNCHERS, Launcher, through_slurm
from cluster_setup.client.slurm.nodes import SlurmNode
from cluster_setup.core.remote import Fleet, NodeError, Remote
from cluster_setup.core.results import Finding, JobResult, SmokeResult
from cluster_setup.core.survey import Survey
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings
from cluster_setup.features.accelerators.survey import parse_stack, stack_script
from cluster_setup.features.containers.resources import StoredImage
from cluster_setup.features.slurm import node_states
from cluster_setup.features.smoke import images
from cluster_setup.features.smoke.failed_job import FailedJob
from cluster_setup.features.smoke.inside import NoShell, Started
from cluster_setup.features.smoke.program import START, Program, programs
from cluster_setup.features.smoke.runner import Route, Runner, Verdict
from cluster_setup.features.smoke.verdict import Failure, RankResult
from cluster_setup.features.ssh.logins import needs_job_anywhere

_PROVISION = "Run `cluster-setup provision`, with the stage containers."

_States = dict[str, SlurmNode]


@dataclass(frozen=True)
class _Ways:
    """The ways in which a program can be started now."""

    launchers: Sequence[Launcher]
    slurm: bool
    states: _States
    taken: Mapping[str, str]
    """Why a node cannot take part, as the words that follow its name."""


class Suite:
    """Runs the smoke jobs, and collects their results and findings."""

    def __init__(self, survey: Survey, fleet: Fleet, announce: Callable[[str], None], managed: bool = True) -> None:
        """On a cluster that is not `managed` by us, the suite uses the job user's own MPI, and no hostfile."""
        self.survey, self.fleet, self.announce = survey, fleet, announce
        self.cluster, self.runner = survey.cluster, Runner(survey, fleet, managed)
        self.failures: list[FailedJob] = []
        self.obstacles: list[Finding] = []
        """What kept a job from being tried."""
        self.warnings: dict[Finding, None] = {}
        """The warnings, as an ordered set."""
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
        if needs_job_anywhere(self.cluster):
            launchers = list(map(through_slurm, launchers))
        ways = _Ways(launchers, slurm, states, taken)
        chosen = list(programs(self.survey, nodes, only))
        for program, group in chosen:
            self._run_program(program, group, ways)
        for image in images.images(self.survey):
            chosen += self._try_image(image, nodes, only, ways)
        if only and nodes and not chosen:
            cause = f"no environment has the packages to test {only.name}"
            fix = f"Add one with {only.module} to `conda_envs`, and provision. The job trains with torch or tensorflow."
            self.obstacles.append(Finding(id="launcher-missing", nodes=(), cause=cause, fix=fix))
        self._note_unproven(nodes, {node for program, group in chosen if program.devices for node in group})

    def _try_image(
        self, image: StoredImage, nodes: list[str], only: Launcher | None, ways: _Ways
    ) -> list[tuple[Program, list[str]]]:
        """Start the image on the nodes, and train in it. Return the training programs, each with its nodes."""
        lacking = images.lacking(self.survey, nodes, image)
        for node, lack in lacking.items():
            self._warn("container-unproven", [node], f"no container was tried: the node {lack}", _PROVISION)
        ways = replace(ways, taken={**ways.taken, **lacking}, slurm=ways.slurm and image.runtime != "docker")
        trained = []
        for start, group in images.starts(self.survey, nodes, image, only):
            verdicts = self._run_program(start, group, ways)
            found = next((each for each in verdicts if isinstance(each, Started)), None)
            for program in images.trainings(self.survey, start, found, only) if found else ():
                self._run_program(program, group, ways)
                trained.append((program, [node for node in group if node not in lacking]))
        return trained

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
                self._warn("accelerator-unproven", [node], cause, fix)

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

    def _run_program(self, program: Program, group: Sequence[str], ways: _Ways) -> list[Verdict]:
        """Run the program through each launcher, and record the nodes that had to be left out."""
        verdicts, skips = [], []
        for launcher in ways.launchers:
            if reason := program.image and images.unfit(program.image, launcher):
                skips.append((launcher, list(group), reason))
                continue
            taken = dict.fromkeys(self._cannot_start(program.image), "cannot start the container") | dict(ways.taken)
            if skipped := [node for node in group if node in taken]:
                skips.append((launcher, skipped, ", ".join(f"{node} {taken[node]}" for node in skipped)))
            for members, route in _routes([node for node in group if node not in taken], launcher, ways):
                verdicts += self._run_job(program, members, route)
        for launcher, skipped, reason in skips:
            self._record(program, launcher.name, skipped, status="skipped", reason=reason)
        return verdicts

    def _cannot_start(self, image: StoredImage | None) -> list[str]:
        """Return the nodes on which the image has failed to start. Another job there would only fail alike."""
        starts = (job for job in self.failures if job.program.name == START and job.program.image == image)
        return [node for job in starts for node in job.failure.nodes]

    def _run_job(self, program: Program, nodes: Sequence[str], route: Route) -> list[Verdict]:
        """Run one job, and record it. Return its verdict, if it was run."""
        launcher = route.launcher.name
        record = partial(self._record, program, launcher, nodes)
        if any(job.failure.hung for job in self.failures):
            record(status="skipped", reason="an earlier job hung")
            return []
        self.announce(program.title(launcher))
        verdict = self.runner.run(program, nodes, route, 45 + program.start_seconds + len(nodes) // 2)
        if isinstance(verdict, RankResult):
            figures = verdict.model_dump(include={"transport", "world_size", "losses", "latency_us", "bandwidth_mb_s"})
            record(status="passed", **figures)
        elif isinstance(verdict, Started):
            record(status="passed", world_size=verdict.world_size)
            for node, limits in verdict.limits.items():
                for limit in limits:
                    self._warn("container-limited", [node], limit.what, limit.fix)
        elif isinstance(verdict, NoShell):
            record(status="skipped", reason="the image has no /bin/sh")
            cause = (
                f"the smoke job cannot look into the image {program.image and program.image.name}: it has no /bin/sh"
            )
            self._warn("container-unproven", nodes, cause, "Test it with a job of yours, and set its `smoke` to false.")
        elif route.partition and node_states.NO_ROOM.search(verdict.evidence):
            record(status="skipped", reason="another job took the nodes first")
        else:
            record(status="failed", reason=verdict.reason, transport="sockets" if verdict.fell_back else "")
            self.failures.append(FailedJob(program, route, tuple(nodes), verdict))
        return [verdict]

    def _record(self, program: Program, launcher: str, nodes: Sequence[str], **outcome: Any) -> None:
        image = program.image.name if program.image else None
        outcome |= {"launcher": launcher, "nodes": tuple(nodes), "backend": program.backend}
        self._jobs.append(JobResult(program=program.name, env=program.env, image=image, **outcome))

    def _warn(self, id: str, nodes: Sequence[str], cause: str, fix: str) -> None:
        self.warnings[Finding(id=id, severity="warning", nodes=tuple(nodes), cause=cause, fix=fix)] = None


def _routes(nodes: Sequence[str], launcher: Launcher, ways: _Ways) -> Iterator[tuple[Sequence[str], Route]]:
    """Yield the jobs that cover the nodes: under Slurm, one for each partition that it takes."""
    if launcher.goes_through_slurm(ways.slurm):
        free = {node: ways.states[node] for node in nodes if node in ways.states and ways.states[node].is_free}
        for partition, members in node_states.covering_partitions(free):
            yield members, Route(launcher, partition, {node: free[node].name for node in free})
    elif nodes:
        yield nodes, Route(launcher)
