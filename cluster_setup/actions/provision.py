"""`provision`: preflight, the stages, the user's deploys, and the smoke job."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cluster_setup import stages
from cluster_setup.actions import pinning, user_deploy
from cluster_setup.actions.opening import named_nodes, open_run, remember
from cluster_setup.actions.preflight import preflight
from cluster_setup.actions.run import Run
from cluster_setup.errors import UsageError
from cluster_setup.inventory import load
from cluster_setup.report.progress import Progress
from cluster_setup.results import Change, Report
from cluster_setup.stages.plan import Plan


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


def provision(inventory: str, options: Options, progress: Progress) -> Report:
    source, chosen = load(inventory), stages.select(options.only, options.skip)
    if options.rotate_munge_key and (options.limit or all(stage.name != "munge" for stage in chosen)):
        raise UsageError("--rotate-munge-key needs all nodes, and the stage munge.")
    if options.accept_host_key and options.dry_run:
        raise UsageError("--accept-host-key changes this machine's known hosts, which a dry run must not.")
    for file in options.deploys:
        user_deploy.check(file)
    logged_as = None if options.dry_run else "provision"
    with open_run(source, progress, options.limit, options.take_over, options.reboot, logged_as) as run:
        progress = run.progress
        if run.cluster.bundle:
            _ = run.cluster.bundle.manifest
        if options.rotate_munge_key and not run.cluster.settings.slurm:
            raise UsageError("--rotate-munge-key: the inventory leaves out Slurm and MUNGE.")
        accepted = named_nodes(run.cluster, options.accept_host_key, "--accept-host-key")
        with progress.stage("preflight", run.report):
            run.offer_downloads()
            run.look(exclusive=not options.dry_run, accept_keys=accepted)
            if options.rotate_munge_key and run.has_head:
                run.survey = replace(run.survey, spent_munge_key=run.survey.head.munge_key)
            plans, may_begin = preflight(run, chosen)
        if options.dry_run:
            _list_changes(run, plans)
        if not may_begin:
            run.report.notes.append("Nothing was changed.")
            return run.report
        if not options.dry_run:
            remember(source)
            for stage in chosen:
                if run.has_head:
                    with progress.stage(stage.name, run.report):
                        run.apply(stage)
            run.seal_backups()
            pinning.update_lock_file(run)
        for file in options.deploys:
            if run.has_head:
                with progress.stage("deploy", run.report):
                    user_deploy.run(run, source, file, options.dry_run)
        if options.smoke and run.has_head and not options.dry_run:
            from cluster_setup.actions.smoke import run_smoke  # With the checks, it is a twentieth of a short run.

            run_smoke(run, partial=len(chosen) < len(stages.STAGES))
        if not run.has_head:
            run.report.notes.append("The run stopped when the head failed. Provision again to go on from there.")
    return run.report


def _list_changes(run: Run, plans: dict[str, Plan]) -> None:
    run.add_diffs(plans)
    order = [stage.name for stage in stages.STAGES]
    changes = (Change(node, each.stage, each.what, each.diff) for node, plan in plans.items() for each in plan.pending)
    run.report.changes += sorted(changes, key=lambda change: order.index(change.stage))
