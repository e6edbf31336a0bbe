"""`verify`: drift and behaviour, ranked into few findings. It changes no configuration."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

import gevent

from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.driver.start import load_inventory, open_run
from cluster_setup.core.diagnosis import drift
from cluster_setup.core.diagnosis.check import PROVISION, Phase, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.hooks import IN_MAINTENANCE
from cluster_setup.core.diagnosis.ranking import DRIFT, REACH, Drift, rank
from cluster_setup.core.diagnosis.running import grid_column, run_checks
from cluster_setup.core.plan import Plan
from cluster_setup.core.remote import NodeError
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.results import Finding, Report
from cluster_setup.core.shell import words
from cluster_setup.core.stage import NodeContext
from cluster_setup.features import all_stages
from cluster_setup.features.causes import record
from cluster_setup.features.causes.investigation import Investigator
from cluster_setup.features.causes.support import support_text
from cluster_setup.features.users.homes import home_of


@dataclass(frozen=True)
class Options:
    quick: bool = False
    drift: bool = True
    all_pairs: bool = False
    excuse_maintenance: bool = True
    """Whether the faults of a node that was drained on purpose are only warnings."""
    support: Callable[[str, Report], None] | None = None
    """Takes the text of the support file, if one is wanted."""


def verify(inventory: str, options: Options, progress: Progress) -> Report:
    with open_run(load_inventory(inventory), progress) as run:
        report = run.report
        with progress.stage("survey", report):
            run.connect_and_survey()
        check_run = CheckRun(
            run.survey, run.fleet, run.nodes, options.drift, options.quick, options.all_pairs, progress.announce
        )
        phases = [check_run.checks_in(phase) for phase in Phase]
        with check_run.cleanup, progress.stage("checks", report) if run.nodes else nullcontext():
            planning = gevent.spawn(_plans, run) if options.drift and run.has_head else None
            cells = run_checks(check_run, phases[0])
            drifts = _drift(run, planning.get(), check_run) if planning is not None else []
            cells += [cell for phase in phases[1:] for cell in run_checks(check_run, phase)]

        check_run.lost |= run.failed
        unreachable = [_unreachable(node, error) for node, error in check_run.lost.items()]
        report.checks = list(grid_column(check_run, REACH, unreachable))
        if options.drift:
            skipped = [] if run.has_head else [Skipped(check_run.nodes, "drift is judged by the head's records")]
            report.checks += grid_column(check_run, DRIFT, [each.symptom for each in drifts], skipped)
        report.checks += cells
        provision = words("cluster-setup", "provision", inventory)
        checks = [check for phase in phases for check in phase]
        investigator = Investigator(check_run, is_thorough=bool(options.support))
        with progress.stage("causes", report) if check_run.faulty(*(each.name for each in checks)) else nullcontext():
            report.findings = rank([*unreachable, *check_run.symptoms], drifts, checks, provision, investigator)
        if report.ok and options.drift:
            record.save(check_run)
        if options.excuse_maintenance:
            report.findings = _excused(report.findings, set(IN_MAINTENANCE.gather(check_run)) - {check_run.head})
        run.note_limitations(all_stages())
        report.links, report.smoke = check_run.links, check_run.smoke
        if options.support:
            options.support(support_text(run.survey, report, investigator.cases), report)
    return report


def _plans(run: Run) -> dict[str, Plan]:
    plans = run.plans(all_stages())
    run.add_diffs(plans)
    return plans


def _drift(run: Run, plans: dict[str, Plan], check_run: CheckRun) -> list[Drift]:
    """Return the drift in the plans and in preflight's findings.

    Homes on a share that does not work are left out, since their files cannot be judged.
    """
    faults = (each for each in check_run.symptoms if each.check == "shares" and each.severity == "error")
    for node in {node for each in faults for node in (*each.nodes, *each.involves)} & plans.keys():
        context = NodeContext.of(run.survey, node)
        shared = [user for user in run.cluster.job_users if run.cluster.share_of(home_of(context, user))]
        plans[node] = plans[node].without(shared)
    superseded = {id for check in check_run.checks for id in check.supersedes}
    findings = [each for each in run.preflight_findings(all_stages()) if each.id not in superseded]
    return [*(drift.refusal_as_drift(run.survey, each) for each in findings), *drift.find_drift(run.survey, plans)]


def _excused(findings: list[Finding], drained: set[str]) -> list[Finding]:
    """Return the findings, with those that touch only drained nodes as warnings. No job will meet those faults."""

    def excused(finding: Finding) -> Finding:
        nodes = {node for each in (finding, *finding.consequences) for node in each.nodes}
        if finding.severity == "warning" or not nodes or not nodes <= drained:
            return finding
        return replace(finding, severity="warning", cause=f"{finding.cause} (while drained for maintenance)")

    return sorted(map(excused, findings), key=lambda finding: finding.severity != "error")


def _unreachable(node: str, error: NodeError) -> Symptom:
    commands = (*error.commands, PROVISION) if error.commands else ()
    return Symptom(error.id, (node,), error.cause, error.evidence, error.fix, commands, is_cause=True, check=REACH)
