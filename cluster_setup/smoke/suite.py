"""Every program through every launcher."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from cluster_setup.engine import Fleet, NodeError
from cluster_setup.launch import Job, mpirun, srun
from cluster_setup.results import Finding, JobResult, SmokeResult, has_error
from cluster_setup.smoke import slurm_nodes
from cluster_setup.smoke.bench import MPI, Bench, Program, pytorch
from cluster_setup.smoke.share import check_shares
from cluster_setup.smoke.verdict import Failure
from cluster_setup.survey import Survey

_FIX = "Remove the cause that is shown, then run `cluster-setup smoke`. `cluster-setup verify` lists what has drifted."


class Suite:
    def __init__(self, survey: Survey, fleet: Fleet, announce: Callable[[str], None]) -> None:
        self.survey, self.fleet, self.announce = survey, fleet, announce
        self.cluster, self.bench = survey.cluster, Bench(survey, fleet)
        self.findings: list[Finding] = []
        self._jobs: list[JobResult] = []

    def run(self, nodes: Sequence[str], slurm: bool) -> SmokeResult:
        """`nodes` starts with the head, whether or not that computes."""
        self.findings += check_shares(self.cluster, self.fleet, nodes)
        ready, errors = self.fleet.each(nodes, self.bench.set_up)
        self.findings += [error.finding(node) for node, error in errors.items()]
        try:
            if nodes[0] in ready:
                self._train([node for node in ready if self.cluster.computes(self.cluster.by_name[node])], slurm)
        except NodeError as error:
            self.findings.append(error.finding(nodes[0]))
        finally:
            self.fleet.each(nodes, self.bench.clear)
        return SmokeResult(not has_error(self.findings), self.bench.user, tuple(self._jobs))

    def _train(self, nodes: list[str], slurm: bool) -> None:
        names = {self.cluster.by_name[node].label: node for node in nodes}
        states = self._slurm_states(names) if slurm else {}
        taken = {label: state for label, state in states.items() if state.is_busy or state.is_set_aside}
        free = {label: states[label] for label in names if label in states and states[label].is_free}
        direct = [node for label, node in names.items() if label not in taken]
        by_ssh = partial(mpirun, program=self.survey.head.distro.mpirun, user=self.bench.user)
        for program in self._programs(nodes):
            if direct:
                self._job(program, "mpirun", direct, by_ssh)
            for partition, labels in slurm_nodes.allocations(free):
                self._job(program, "srun", [names[label] for label in labels], partial(srun, partition=partition))
            if taken:
                reason = ", ".join(f"{names[label]} is {state.state}" for label, state in taken.items())
                skipped = tuple(names[label] for label in taken)
                for launcher in ("mpirun", "srun"):
                    self._jobs.append(_entry(program, launcher)(nodes=skipped, status="skipped", reason=reason))

    def _programs(self, nodes: Sequence[str]) -> Iterator[Program]:
        yield MPI
        for env in self.cluster.settings.conda_envs:
            if any(self.survey.facts[node].envs[env].has_torch for node in nodes):
                yield pytorch(env)

    def _slurm_states(self, names: dict[str, str]) -> dict[str, slurm_nodes.SlurmNode]:
        head = self.cluster.head.name
        try:
            states = slurm_nodes.ask(self.fleet[head], names)
        except NodeError as error:
            self.findings.append(error.finding(head))
            return {}
        self.findings += [
            Finding(
                id="slurm-node-unavailable",
                nodes=(names[label],),
                cause=f"Slurm will run no job there: the node is {state.state}",
                evidence=state.reason,
                fix=f"Read `journalctl -u slurmd` there. Then: scontrol update NodeName={label} State=RESUME",
            )
            for label, state in states.items()
            if state.is_unwell
        ]
        return states

    def _job(self, program: Program, launcher: str, nodes: list[str], start: Callable[[Job], list[str]]) -> None:
        title = f"{program.name}{f' in {program.env}' if program.env else ''} through {launcher}"
        self.announce(title)
        verdict, entry = self.bench.run(program, nodes, start), partial(_entry(program, launcher), nodes=tuple(nodes))
        if isinstance(verdict, Failure):
            self._jobs.append(entry(status="failed", reason=verdict.reason))
            cause = f"the smoke job ({title}) failed: {verdict.reason}"
            self.findings.append(
                Finding(id="smoke-failed", nodes=verdict.nodes, cause=cause, evidence=verdict.evidence, fix=_FIX)
            )
        else:
            figures = verdict.model_dump(include={"world_size", "losses", "latency_us", "bandwidth_mb_s"})
            self._jobs.append(entry(status="passed", **figures))


def _entry(program: Program, launcher: str) -> Callable[..., JobResult]:
    return partial(JobResult, program=program.name, env=program.env, launcher=launcher)
