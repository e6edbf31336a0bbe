"""Slurm's part in the check limits: the limits that a rank gets in a Slurm step."""

from cluster_setup.core.diagnosis.check import Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import sh
from cluster_setup.features.daemons.explain import blame_drop_in, restart
from cluster_setup.features.limits.checks import Limit, low_limit_symptom, low_limits
from cluster_setup.features.slurm.check_scheduling import trial_steps
from cluster_setup.features.slurm.settings import uses_slurm


def limits_in_steps(run: CheckRun) -> Observations:
    """Yield a symptom for each limit that was too low in a node's trial step."""
    passed = {node: outcome for node, outcome in run.once(trial_steps).items() if outcome.ok}
    if uses_slurm(run.cluster):
        yield Skipped(set(run.computing) - set(passed), "no Slurm step ran there, so only logins were tested")
    for node, outcome in passed.items():
        for limit, value in low_limits(run.facts[node], fields(outcome.stdout)):
            yield _in_step(run, node, limit, value)


def _in_step(run: CheckRun, node: str, limit: Limit, value: int) -> Symptom:
    key, directory = f"Limit{limit.name.upper()}", "/etc/systemd/system/slurmd.service.d"
    write = sh(
        r"mkdir -p {directory} && printf '[Service]\n%s=infinity\n' {key} >>{directory}/training.conf",
        directory=directory,
        key=key,
    )
    symptom = low_limit_symptom(run, node, limit, value, "in Slurm jobs", write, restart("slurmd"))
    return blame_drop_in(run, node, "slurmd", symptom, f"^{key}=") or symptom
