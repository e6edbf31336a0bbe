"""The check accounting: the job user can read Slurm's records on every node."""

from cluster_setup.core.diagnosis.check import Check, Observations, Phase, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import sh
from cluster_setup.core.text import excerpt
from cluster_setup.features.daemons.explain import logged_errors, restart
from cluster_setup.features.slurm.explain import slurm_daemon
from cluster_setup.features.slurm.obstacles import PORTS
from cluster_setup.features.slurm.settings import has_accounting


def _records(run: CheckRun) -> Observations:
    head, nodes = run.head, run.with_job_user
    yield Skipped(set(run.nodes) - set(nodes), f"there is no user {run.user}")
    sacct = sh("sacct --noheader --allocations --starttime=now --format=jobid")
    answers = run.ask(Script(sacct, 8, run.user), nodes)
    failed = {node: outcome for node, outcome in answers.items() if not outcome.ok or "error" in outcome.stderr}
    if head in failed and len(failed) == len(answers):
        evidence = f"{excerpt(failed[head].complaint, 3)}\n{logged_errors(run, slurm_daemon(head, 'slurmdbd'))}".strip()
        cause = "slurmdbd does not answer sacct"
        yield Symptom("accounting-down", (head,), cause, evidence, commands=(restart("slurmdbd"),), involves=nodes)
        return
    for node, outcome in failed.items():
        cause = f"sacct does not work on the node for {run.user}"
        advice = f"Check that the node can reach port {PORTS['slurmdbd']} of {head}."
        yield Symptom("accounting-unreachable", (node,), cause, excerpt(outcome.complaint, 3), advice, involves=[head])


CHECK = Check(
    "accounting",
    _records,
    needs=("accounts", "names", "ports", "packets", "clocks", "daemons", "munge", "slurm"),
    stages=("slurm",),
    applies=lambda survey: has_accounting(survey.cluster),
    phase=Phase.STEPS,
    order=30,
    concerns=r"slurm|maria|mysql|^firewall ",
)
