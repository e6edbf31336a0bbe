"""The check submission: Slurm would accept a job of each user."""

from cluster_setup.core.diagnosis.check import PROVISION, Check, Observations, Phase, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.names import first_few
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import sh
from cluster_setup.core.text import excerpt
from cluster_setup.features.slurm.check_scheduling import states
from cluster_setup.features.slurm.settings import has_accounting, uses_slurm


def _submission(run: CheckRun) -> Observations:
    head, partitions = run.head, sorted({name for state in states(run).values() for name in state.partitions})
    if not partitions:
        yield Skipped(run.nodes, "Slurm lists no node")
        return
    users = ["root", *(user for user in run.cluster.job_users if user in run.facts[head].accounts)]
    # Any one partition will do, since a site may keep some for a few.
    trial = sh(
        """for partition in {partitions}; do
            sbatch --test-only --partition="$partition" --time=1 --chdir=/ --wrap=true && exit
        done; false""",
        partitions=partitions,
    )
    for roots, *outcomes in run.ask_many(lambda _: [Script(trial, 10, user) for user in users], [head]).values():
        # What root is refused too, such as a job on nodes that are all drained, says nothing about a user.
        refused = {
            user: each
            for user, each in zip(users[1:], outcomes, strict=True)
            if not each.ok and each.stderr != roots.stderr
        }
        if refused:
            yield _refusal(run, list(refused), excerpt(next(iter(refused.values())).complaint, 2))


def _refusal(run: CheckRun, users: list[str], complaint: str) -> Symptom:
    who = first_few(users, 5)
    cause = f"Slurm refuses every job of {who}"
    if "Invalid account" not in complaint:
        advice = (
            f"Look at the limits in `sacctmgr show associations user={users[0]}`, and at `scontrol show partitions`."
        )
        return Symptom("slurm-user-refused", (run.head,), cause, complaint, advice)
    cause += ": it enforces accounting, and has no association for that user"
    if run.managed and has_accounting(run.cluster):
        return Symptom("slurm-user-refused", (run.head,), cause, complaint, commands=(PROVISION,))
    advice = (
        f"Add one with `sacctmgr add user {users[0]} account=NAME`, or take AccountingStorageEnforce out of slurm.conf."
    )
    return Symptom("slurm-user-refused", (run.head,), cause, complaint, advice)


CHECK = Check(
    "submission",
    _submission,
    needs=("accounts", "daemons", "munge", "slurm"),
    stages=("slurm", "fairness"),
    applies=lambda survey: uses_slurm(survey.cluster) and survey.cluster.job_users,
    phase=Phase.STEPS,
    order=25,
)
