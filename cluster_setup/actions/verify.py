"""`verify`: drift, then the smoke job. It changes no configuration."""

from collections.abc import Iterator
from shlex import quote

from cluster_setup.actions.opening import open_run
from cluster_setup.actions.run import Plan
from cluster_setup.actions.smoke import run_smoke
from cluster_setup.inventory import load
from cluster_setup.report.progress import Progress
from cluster_setup.results import Finding, Report
from cluster_setup.stages import STAGES


def verify(inventory: str, quick: bool, progress: Progress) -> Report:
    with open_run(load(inventory), progress) as run:
        with progress.stage("drift", run.report):
            run.look()
            if not run.has_head:
                return run.report
            run.report.findings += run.remarks(STAGES)
            for name, plan in run.plans(STAGES).items():
                run.report.findings += [*plan.refusals, *_drift(name, plan, inventory)]
        if not quick and run.has_head:
            run_smoke(run)
    return run.report


def _drift(node: str, plan: Plan, inventory: str) -> Iterator[Finding]:
    for stage in STAGES:
        if needs := [each.what for each in plan.pending if each.stage == stage.name and not each.follows]:
            yield Finding(
                id=f"drift-{stage.name}",
                nodes=(node,),
                cause=f"it differs from the inventory in the stage {stage.name}, which would {'; '.join(needs)}",
                fix=f"cluster-setup provision {quote(inventory)}",
            )
