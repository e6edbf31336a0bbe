"""No node is drained by the health check. Other checks usually find the cause, and this then follows from it."""

from cluster_setup.core.diagnosis.check import Check, Observations, Phase, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.shell import words
from cluster_setup.features.shares.settings import shares_of
from cluster_setup.features.slurm.check_scheduling import states
from cluster_setup.features.slurm.resources import HEALTH_CHECK, UNHEALTHY
from cluster_setup.features.slurm.settings import SlurmSettings


def _drains(run: CheckRun) -> Observations:
    yield Skipped(set(run.nodes) - states(run).keys(), "Slurm does not list it")
    servers = [share.server for share in shares_of(run.cluster).values() if share.server]
    for node, state in states(run).items():
        if state.reason.startswith(UNHEALTHY):
            yield Symptom(
                "slurm-node-unhealthy",
                (node,),
                f"the health check has drained it: {state.reason.removeprefix(UNHEALTHY)}",
                advice="Once that is mended, the next check returns it to service. This makes one now.",
                commands=(words(HEALTH_CHECK),),
                involves=servers if any(path in state.reason for path in shares_of(run.cluster)) else (),
                lingers=True,
            )


CHECK = Check(
    "health",
    _drains,
    needs=("accounts", "scratch", "shares", "munge", "fabric", "devices"),
    stages=("slurm",),
    applies=lambda survey: survey.settings[SlurmSettings].health_check,
    phase=Phase.STEPS,
    order=10,
)
