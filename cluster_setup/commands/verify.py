"""`verify`: drift and behaviour, ranked into few findings. It changes no configuration."""

from contextlib import nullcontext
from dataclasses import dataclass

import gevent

from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.driver.start import load_inventory, open_run
from cluster_setup.core.diagnosis import drift
from cluster_setup.core.diagnosis.check import PROVISION, Phase, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import Exam
from cluster_setup.core.diagnosis.ranking import DRIFT, REACH, Drift, rank
from cluster_setup.core.diagnosis.running import examine, grid_column
from cluster_setup.core.plan import Plan
from cluster_setup.core.remote import NodeError
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.results import Report
from cluster_setup.core.shell import words
from cluster_setup.core.stage import View
from cluster_setup.features import all_stages
from cluster_setup.features.users.homes import home_of


@dataclass(frozen=True)
class Options:
    quick: bool = False
    drift: bool = True
    all_pairs: bool = False


def verify(inventory: str, options: Options, progress: Progress) -> Report:
    with open_run(load_inventory(inventory), progress) as run:
        report = run.report
        with progress.stage("survey", report):
            run.look()
        exam = Exam(
            run.survey, run.fleet, run.nodes, options.drift, options.quick, options.all_pairs, progress.announce
        )
        phases = [exam.checks_in(phase) for phase in Phase]
        with exam.cleanup, progress.stage("checks", report) if run.nodes else nullcontext():
            planning = gevent.spawn(_plans, run) if options.drift and run.has_head else None
            cells = examine(exam, phases[0])
            drifts = _drift(run, planning.get(), exam) if planning is not None else []
            cells += [cell for phase in phases[1:] for cell in examine(exam, phase)]

        exam.lost |= run.lost
        unreachable = [_unreachable(node, error) for node, error in exam.lost.items()]
        report.checks = list(grid_column(exam, REACH, unreachable))
        if options.drift:
            skipped = [] if run.has_head else [Skipped(exam.nodes, "drift is judged by the head's records")]
            report.checks += grid_column(exam, DRIFT, [each.symptom for each in drifts], skipped)
        report.checks += cells
        provision = words("cluster-setup", "provision", inventory)
        every = [check for phase in phases for check in phase]
        report.findings = rank([*unreachable, *exam.symptoms], drifts, every, provision)
        report.links, report.smoke = exam.links, exam.smoke
    return report


def _plans(run: Run) -> dict[str, Plan]:
    plans = run.plans(all_stages())
    run.add_diffs(plans)
    return plans


def _drift(run: Run, plans: dict[str, Plan], exam: Exam) -> list[Drift]:
    """Where a share does not work, the files in the homes on it cannot be judged."""
    faults = (each for each in exam.symptoms if each.check == "shares" and each.severity == "error")
    for node in {node for each in faults for node in (*each.nodes, *each.involves)} & plans.keys():
        view = View(run.survey, run.cluster.by_name[node])
        shared = [user for user in run.cluster.job_users if run.cluster.share_of(home_of(view, user))]
        plans[node] = plans[node].without(shared)
    superseded = {id for check in exam.checks for id in check.supersedes}
    remarks = [drift.refusal(run.survey, each) for each in run.remarks(all_stages()) if each.id not in superseded]
    return [*remarks, *drift.drifts(run.survey, plans)]


def _unreachable(node: str, error: NodeError) -> Symptom:
    commands = (*error.commands, PROVISION) if error.commands else ()
    return Symptom(error.id, (node,), error.cause, error.evidence, error.fix, commands, root=True, check=REACH)
