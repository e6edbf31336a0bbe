"""`jobs` and `cancel`, and finding the job that an ID or a name stands for."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

from cluster_setup.client.head import Head
from cluster_setup.client.records import places, random_name, records_of
from cluster_setup.client.slurm.jobs import SlurmJob, listing, parse_jobs
from cluster_setup.client.table import table
from cluster_setup.client.watcher.history import History
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.names import count, fold, suggestion
from cluster_setup.core.shell import lines, sh_file
from cluster_setup.core.text import printable

SLURM_IS_DOWN = "Slurm does not answer. The administrator's `cluster-setup verify` looks for the cause."
_RECENT = 20


def list_jobs(head: Head, everyones: bool = False) -> list[SlurmJob]:
    """Return the jobs that Slurm remembers, the newest last."""
    if not head.description.slurm:
        raise ClusterSetupError("This cluster has no Slurm, so it keeps no jobs. A job ends with its `run`.")
    jobs = parse_jobs(head.ask(listing(None if everyones else head.user), SLURM_IS_DOWN))
    return [job for job in jobs if everyones or job.user == head.user]


def recent(jobs: Sequence[SlurmJob]) -> list[SlurmJob]:
    """Return the jobs that wait or run, and the last of the others."""
    ended = [job for job in jobs if job.is_over][-_RECENT:]
    return [job for job in jobs if not job.is_over or job in ended]


def find_job(head: Head, wanted: str) -> SlurmJob:
    """Return anyone's job of this ID, or the user's newest of this name."""
    return _candidates(head, wanted)[0]


def _candidates(head: Head, wanted: str) -> list[SlurmJob]:
    """Return the jobs that the ID or name may stand for, the likeliest first."""
    wanted = wanted.strip()
    is_id = wanted.isdecimal()
    jobs = list_jobs(head, everyones=is_id)
    # Another job's name can slip a line into the list of completed jobs. That must hide none which is still going.
    ordered = sorted(jobs, key=lambda job: bool(job.code))[::-1]
    if found := [job for job in ordered if (job.id == int(wanted) if is_id else job.name == wanted)]:
        return found
    if is_id:
        raise ClusterSetupError(f"There is no job {wanted}. `cluster-setup jobs` lists yours.")
    hint = suggestion(wanted, {job.name for job in jobs}) or ". `cluster-setup jobs` lists the jobs."
    raise ClusterSetupError(f"{head.user} has no job called {wanted}{hint}")


def cancel(head: Head, wanted: str) -> str:
    """End the job, and return what to tell the user."""
    job, *namesakes = _candidates(head, wanted)
    head = head.acting_for(job.user)
    if job.is_over:
        return f"Job {job.id} has ended already: {job.reason}."
    script = lines(records_of(head.user), sh_file(__name__, "cancel.sh", id=job.id, name=random_name(job) or ""))
    lingers = head.ask(script, f"Slurm did not cancel job {job.id}.")
    said = f"Cancelled job {job.id}." + (" Its processes are still ending." if lingers else "")
    left = [str(each.id) for each in reversed(namesakes) if not each.is_over]
    return f"{said} Other jobs of that name go on: {', '.join(left)}." if left else said


def as_json(job: SlurmJob, history: History) -> dict[str, Any]:
    times = {
        "submitted": job.submitted,
        "expected_start": job.expected_start,
        "started": None if job.state == "pending" else job.start,
        "ended": job.end,
    }
    return {
        **{key: getattr(job, key) for key in ("id", "name", "user", "state", "nodes", "reason")},
        "exit_status": job.status,
        **{key: time and f"{time.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}" for key, time in times.items()},
        "incidents": [incident.as_json() for incident in history.incidents],
        "lost_seconds": _lost_seconds(job, history),
    }


def as_table(jobs: Sequence[SlurmJob], histories: Mapping[int, History]) -> str:
    return table(rows(jobs, histories))


def rows(jobs: Sequence[SlurmJob], histories: Mapping[int, History]) -> list[Sequence[object]]:
    def remarks(job: SlurmJob) -> str:
        incidents = histories[job.id].incidents if job.id in histories else []
        kinds = ", ".join(dict.fromkeys(incident.kind for incident in incidents))
        return f"{remark(job)} ({count(len(incidents), 'incident')}: {kinds})" if incidents else remark(job)

    cells = ((job.id, job.name, job.user, job.state, _duration(job), fold(job.nodes), remarks(job)) for job in jobs)
    return [("ID", "NAME", "USER", "STATE", "TIME", "NODES", ""), *cells]


def in_full(head: Head, job: SlurmJob, history: History) -> dict[str, Any]:
    """Return the job as JSON, with its directory if the user may know that."""
    return as_json(job, history) | {"directory": places(head, job).directory if job.user == head.user else None}


def as_text(job: SlurmJob, directory: str | None, history: History) -> str:
    rows = {
        "Job": f"{job.id} ({job.name}) of {job.user}",
        "State": ": ".join(filter(None, [job.state, remark(job) or job.reason])),
        "Nodes": fold(job.nodes),
        "Submitted": _local(job.submitted),
        "Started": "" if job.state == "pending" else _local(job.start),
        "Ended": _local(job.end),
        "Time": _duration(job),
        "Attempts": f"{len(history.starts)}, since {_local(history.starts[0].moment)}" if history.starts[1:] else "",
        "Lost": _loss(job, history),
        "Directory": directory,
    }
    incidents = (f"{_local(each.moment)}, attempt {each.attempt}: {each.as_text()}" for each in history.incidents)
    overview = table((f"{title}:", value) for title, value in rows.items() if value)
    return "\n\n".join(filter(None, [overview, *incidents, printable(history.refusal)]))


def remark(job: SlurmJob) -> str:
    """Return why the job waits and when it is to start, or how it has failed."""
    if job.state != "pending":
        return "" if job.state in ("done", "cancelled") else job.reason or ""
    if job.expected_start:
        return f"{job.reason}. Slurm expects it to start by {_local(job.expected_start)}."
    why = ", since the jobs before it have no time limit" if job.start else " yet"
    return f"{job.reason}. Its start is not known{why}."


def end_message(job: SlurmJob) -> str:
    return f"Job {job.id} is over: {job.reason}."


def _lost_seconds(job: SlurmJob, history: History) -> int:
    return history.lost_seconds(job.end or datetime.now(timezone.utc))


def _loss(job: SlurmJob, history: History) -> str:
    if not (history.starts and (lost := _lost_seconds(job, history))):
        return ""
    whole = ((job.end or datetime.now(timezone.utc)) - history.starts[0].moment).total_seconds()
    return f"{timedelta(seconds=lost)} to failures, which is {lost / max(whole, lost):.0%} of its time"


def _local(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else ""


def _duration(job: SlurmJob) -> str:
    if job.state == "pending" or not job.start:
        return ""
    length = (job.end or datetime.now(timezone.utc)) - job.start
    return str(timedelta(seconds=max(0, int(length.total_seconds()))))
