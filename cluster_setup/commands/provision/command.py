"""`provision`: preflight, the stages, the user's deploys, and the smoke job.

The last two are imported only when they are used, since start-up is a large part of a run that changes nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cluster_setup.commands.driver.preflight import preflight
from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.driver.start import load_inventory, named_nodes, open_run
from cluster_setup.commands.state import remember_inventory
from cluster_setup.core.errors import UsageError
from cluster_setup.core.feature import select_stages
from cluster_setup.core.inventory import InventorySource
from cluster_setup.core.plan import Plan
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.results import Change, Report
from cluster_setup.core.stage import Stage
from cluster_setup.features import all_stages
from cluster_setup.features.conda import pinning
from cluster_setup.features.munge.survey import MungeFacts
from cluster_setup.features.slurm.settings import uses_slurm


@dataclass(frozen=True)
class Options:
    dry_run: bool = False
    limit: Sequence[str] = ()
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    smoke: bool = True
    deploys: Sequence[Path] = ()
    take_over: Sequence[str] = ()
    reboot: bool = False
    accept_host_key: Sequence[str] = ()
    rotate_munge_key: bool = False
    interrupt_jobs: bool = False


def provision(inventory: str, options: Options, progress: Progress) -> Report:
    source, chosen = load_inventory(inventory), select_stages(all_stages(), options.only, options.skip)
    _check_options(options, chosen)
    logged_as = None if options.dry_run else "provision"
    with open_run(source, progress, options.limit, options.take_over, options.reboot, logged_as) as run:
        run.interrupt_jobs = options.interrupt_jobs
        run.survey = replace(run.survey, skipped=frozenset(options.skip))
        plans, may_begin = _survey_and_preflight(run, options, chosen)
        if options.dry_run:
            _report_dry_run(run, plans)
        if not may_begin:
            run.report.notes.append("Nothing was changed.")
            return run.report
        if not options.dry_run:
            remember_inventory(source.name)
            _apply(run, chosen, plans)
        run.note_limitations(chosen)
        for file in options.deploys:
            if run.has_head:
                _deploy(run, source, file, options.dry_run)
        if options.smoke and run.has_head and not options.dry_run:
            _smoke(run, chosen)
        if not run.has_head:
            run.report.notes.append("The error on the head has stopped the run. Mend it, and provision again to go on.")
    return run.report


def _check_options(options: Options, chosen: Sequence[Stage]) -> None:
    if options.rotate_munge_key and (options.limit or all(stage.name != "munge" for stage in chosen)):
        raise UsageError("--rotate-munge-key needs all nodes, and the stage munge.")
    if options.accept_host_key and options.dry_run:
        raise UsageError("--accept-host-key changes this machine's known hosts, which a dry run must not.")
    for file in options.deploys:
        from cluster_setup.commands.provision import user_deploy

        user_deploy.check(file)


def _survey_and_preflight(run: Run, options: Options, chosen: Sequence[Stage]) -> tuple[dict[str, Plan], bool]:
    """Return each node's plan, and whether changes may begin."""
    if run.cluster.bundle:
        _ = run.cluster.bundle.manifest  # Refuse a bundle that cannot be opened before any node is contacted.
    if options.rotate_munge_key and not uses_slurm(run.cluster):
        raise UsageError("--rotate-munge-key: the inventory leaves out Slurm and MUNGE.")
    accepted = named_nodes(run.cluster, options.accept_host_key, "--accept-host-key")
    with run.progress.stage("preflight", run.report):
        run.set_up_tunnel()
        run.connect_and_survey(exclusive=not options.dry_run, accept_keys=accepted)
        if options.rotate_munge_key and run.has_head:
            checksum = run.survey.head[MungeFacts].key_checksum
            run.survey = replace(run.survey, keys_to_rotate=frozenset(filter(None, [checksum])))
        plans, may_begin = preflight(run, chosen, runs_job=options.smoke)
        if options.deploys:
            from cluster_setup.commands.provision import user_deploy

            findings = list(user_deploy.preflight_findings(run))
            run.report.findings += findings
            may_begin = may_begin and not findings
        return plans, may_begin


def _apply(run: Run, chosen: Sequence[Stage], plans: dict[str, Plan]) -> None:
    pending = {each.stage for plan in plans.values() for each in plan.pending}
    # A refusal for one user must be met again in its own stage, so that the user's later changes are left out.
    begun = any(plan.refusals for plan in plans.values())
    for stage in chosen:
        begun = begun or stage.name in pending  # Before the first change, what preflight saw still holds.
        if run.has_head and stage.name not in run.waiting:
            with run.progress.stage(stage.name, run.report):
                if begun:
                    run.apply(stage)
    run.seal_backups()
    pinning.update_lock_file(run.survey, run.fleet, run.failed, run.report)


def _deploy(run: Run, source: InventorySource, file: Path, dry_run: bool) -> None:
    from cluster_setup.commands.provision import user_deploy

    with run.progress.stage("deploy", run.report):
        user_deploy.run(run, source, file, dry_run)


def _smoke(run: Run, chosen: Sequence[Stage]) -> None:
    from cluster_setup.commands.smoke import run_smoke

    run_smoke(run, partial=len(chosen) - len(run.waiting) < len(all_stages()))


def _report_dry_run(run: Run, plans: dict[str, Plan]) -> None:
    """Report the pending changes with their diffs. In a dry run, jobs that hold a stage back are only a warning."""
    run.add_diffs(plans)
    run.report.findings[:] = [
        replace(each, severity="warning") if each.id == "jobs-running" else each for each in run.report.findings
    ]
    order = [stage.name for stage in all_stages()]
    changes = (Change(node, each.stage, each.what, each.diff) for node, plan in plans.items() for each in plan.pending)
    run.report.changes += sorted(changes, key=lambda change: order.index(change.stage))
