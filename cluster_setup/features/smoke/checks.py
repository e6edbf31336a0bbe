"""The check collective: the smoke job passes. If it fails and no rank says why, pairs of nodes are tried."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gevent.pool import Pool

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Phase, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.pairs import Pair
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.text import excerpt
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.network.check_traffic import blame
from cluster_setup.features.slurm import check_scheduling
from cluster_setup.features.slurm.settings import uses_slurm
from cluster_setup.features.smoke.failed_job import FALLBACK_ADVICE, FailedJob
from cluster_setup.features.smoke.suite import Suite

_PAIR_SECONDS = 20


def _collective(run: CheckRun) -> Observations:
    if run.quick:
        yield Skipped(run.nodes, "--quick runs no training job")
        return
    faulty = run.faulty(*(check.name for check in run.checks if check.blocks_training))
    if run.head in faulty or run.head not in run.nodes or run.head in run.lost:
        yield Skipped(run.nodes, "the head, which starts jobs, has a fault")
        return
    states = check_scheduling.states(run)
    unschedulable = run.faulty("clocks", "daemons", "munge")
    through_slurm = bool(states) and run.head not in unschedulable
    out_of_service = {node for node, state in states.items() if state.is_faulty}
    faulty |= (unschedulable | out_of_service | run.faulty("slurm", "envs")) - {run.head}
    yield Skipped(faulty, "the node has a fault that would stop the job")
    busy = {node for node, state in states.items() if state.is_busy}
    yield Skipped(busy, "a job runs on the node")
    yield Skipped([node for node in run.nodes if run.facts[node][Stack].holders], "processes hold the node's devices")

    suite = Suite(run.survey, run.fleet, run.announce, run.managed)
    with suite.prepared([node for node in run.nodes if node not in faulty and node not in run.lost]) as ready:
        nodes = [node for node in ready if node not in out_of_service and (through_slurm or node not in busy)]
        run.smoke = suite.run(nodes, through_slurm)
        explained: set[tuple[str, ...]] = set()
        for failed_job in suite.failures:
            if failed_job.failure.nodes not in explained:
                explained.add(failed_job.failure.nodes)
                yield from _locate(run, suite, failed_job)
    yield from map(Symptom.of, (*suite.obstacles, *suite.warnings))
    for launcher in ("mpirun", "srun") if uses_slurm(run.cluster) else ("mpirun",):
        jobs = [job for job in run.smoke.jobs if job.launcher == launcher]
        passed = {node for job in jobs if job.status == "passed" for node in job.nodes}
        failed = {node for job in jobs if job.status == "failed" for node in job.nodes}
        untested = (set(run.computing) - passed) | failed
        yield Skipped(untested, f"not every job through {launcher} ran to its end on the node")


def _locate(run: CheckRun, suite: Suite, job: FailedJob) -> Iterator[Symptom]:
    """Narrow a failed job down to the nodes or links that are at fault."""
    if job.failure.advice:
        yield replace(Symptom.of(job.finding), is_cause=True)
        return
    whole = replace(Symptom.of(job.finding), involves=(*job.nodes, run.head), advice="Remove the cause that is shown.")
    if job.failure.fell_back:
        yield replace(whole, advice=FALLBACK_ADVICE)
        return
    failed, tried = _try_pairs(run, suite, job) if len(job.nodes) > 2 and not job.route.partition else ({}, [])
    if not failed or len(failed) == len(tried):
        yield whole
        return
    cause = f"the collective of the smoke job ({job.title}) fails {{}}"
    evidence = f"{len(tried) - len(failed)} other pair(s) passed\n{excerpt(whole.evidence, 8)}"
    for symptom in blame(run, "collective-failed", cause, failed, tried):
        yield replace(symptom, evidence=f"{symptom.evidence}\n{evidence}")


def _try_pairs(run: CheckRun, suite: Suite, job: FailedJob) -> tuple[dict[Pair, str], list[Pair]]:
    """Run the job on pairs of nodes. Return the reason for each pair that failed, and all the pairs that were tried.

    In a ring each node has two partners, which tells a bad node from a bad link.
    """

    def try_pair(pair: Pair) -> str:
        failure = suite.repeat(job, sorted(pair, key=job.nodes.index), _PAIR_SECONDS)
        return failure.reason if failure else ""

    reasons: dict[Pair, str] = {}
    for pairs in run.rounds(list(job.nodes)):
        new: Sequence[Pair] = [
            pair
            for pair in pairs
            if pair not in reasons and (pair.source < pair.target or Pair(*pair[::-1]) not in pairs)
        ]
        for pair, reason in zip(new, Pool(4).map(try_pair, new), strict=True):
            reasons[pair] = reasons[Pair(*pair[::-1])] = reason
        if any(reasons.values()):
            break
    return {pair: reason for pair, reason in reasons.items() if reason}, list(reasons)


def _one_rank(run: CheckRun, node: str) -> Shell:
    return sh("mpirun --allow-run-as-root --mca mca_base_verbose stderr,level:10 -n 1 true")


CHECK = Check(
    "collective",
    _collective,
    needs=(
        *("shares", "logins", "slurm", "limits", "interfaces", "mpi", "devices", "device-links", "fabric"),
        *("nvidia", "envs", "speed"),
    ),
    stages=("mpi", "slurm", "containers"),
    phase=Phase.TRAINING,
    concerns=r"mpi|pmix|prte|gloo|nccl|hccl|ucx|python|conda|torch|slurm|shm"
    r"|^(firewall|route|link) |sysctl net|ptrace|gcc",
    replay=_one_rank,
)
DIAGNOSIS = Diagnosis((CHECK,))
