"""`smoke`: the training job alone."""

from cluster_setup.actions.opening import open_run
from cluster_setup.actions.run import Run
from cluster_setup.inventory import load
from cluster_setup.report.progress import Progress
from cluster_setup.results import Report
from cluster_setup.smoke.suite import Suite


def smoke(inventory: str, progress: Progress) -> Report:
    with open_run(load(inventory), progress) as run:
        with progress.stage("survey", run.report):
            run.look()
        if run.has_head:
            run_smoke(run)
    return run.report


def run_smoke(run: Run, partial: bool = False) -> None:
    """With `partial`, stages were left out, so what they would have set up may rightly be missing."""
    facts = run.survey.facts
    nodes = [
        name for name in run.nodes if name in run.wanted or facts[name].provisioned or name == run.cluster.head.name
    ]
    slurm = run.cluster.settings.slurm
    if partial:
        if not all(facts[name].provisioned and run.cluster.job_user in facts[name].user_keys for name in nodes):
            run.report.notes.append("The smoke job did not run: it needs the stages ssh and mpi.")
            return
        if slurm and any(facts[name].slurm_conf != "ours" for name in nodes):
            run.report.notes.append("The smoke job did not go through Slurm: that needs the stage slurm.")
            slurm = False
    with run.progress.stage("smoke", run.report):
        suite = Suite(run.survey, run.fleet, run.progress.announce)
        run.report.smoke = suite.run(nodes, slurm)
        run.report.findings += suite.findings
