"""The check jobs: no running job hangs or waits for a slow rank, by what its watcher has found."""

from collections import defaultdict

from cluster_setup.client import watched
from cluster_setup.client.slurm.jobs import SlurmJob, listing, parse_jobs
from cluster_setup.client.watcher.history import History
from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Script
from cluster_setup.core.text import excerpt
from cluster_setup.features.slurm.settings import uses_slurm

_IDS = {"hang": "job-hung", "slow": "job-slow"}


def _troubled_jobs(run: CheckRun) -> Observations:
    listed = run.ask(Script(listing(None), 20), [run.head]).get(run.head)
    if not (listed and listed.ok):
        yield Skipped(run.nodes, "Slurm does not list its jobs")
        return
    running: dict[str, list[SlurmJob]] = defaultdict(list)
    with run.reading(run.head):
        for job in parse_jobs(listed.stdout):
            if job.state == "running" and job.user in run.cluster.job_users:
                running[job.user].append(job)
    scripts = [Script(watched.reading(user, jobs), 20, user) for user, jobs in running.items()]
    answers = run.ask_many(lambda _: scripts, [run.head] if scripts else []).get(run.head, [])
    for jobs, answer in zip(running.values(), answers, strict=False):
        texts = watched.parse(answer.stdout, jobs)
        for job in jobs:
            yield from _symptoms(run, job, History.parse(texts.get(job.id, "")))


def _symptoms(run: CheckRun, job: SlurmJob, history: History) -> Observations:
    """Yield a symptom for each hang or slow rank that lasts. The history is a user's text, and is not trusted.

    They are warnings, since the fault is more often the script's than the cluster's.
    """
    for incident in (each for each in history.ongoing if each.kind in _IDS):
        blamed = [label for label in job.nodes if label in incident.nodes] or job.nodes
        yield Symptom(
            _IDS[incident.kind],
            tuple(node for node in run.nodes if run.label(node) in blamed),
            f"job {job.id} of {job.user} {'hangs' if incident.kind == 'hang' else 'is slow'}",
            excerpt(f"{incident.cause}\n{incident.evidence}"),
            advice=f"`cluster-setup stacks {job.id}` shows where each of its ranks is.",
            severity="warning",
            is_cause=True,
        )


DIAGNOSIS = Diagnosis((Check("jobs", _troubled_jobs, applies=lambda survey: uses_slurm(survey.cluster), order=990),))
