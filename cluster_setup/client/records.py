"""What `run` notes of a job, in its user's home on the head: where the job works, and where its output goes.

A record is NAME.json, by the job's random name. ID.json is a link to it, for when Slurm has forgotten that name.
NAME.watch is a link to the directory of the job's watcher.
"""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass

from cluster_setup.client.head import Head
from cluster_setup.client.launchers.job import STOP_ON_ERRORS, Job, slurm_ids
from cluster_setup.client.slurm.jobs import SlurmJob
from cluster_setup.core.shell import Shell, lines, sh, sh_file

VERSION = 1
_RANDOM_NAME = r"job-[0-9a-f]{8}"


@dataclass(frozen=True, kw_only=True)
class Record:
    name: str
    title: str | None
    directory: str
    """The job's working directory."""
    output_directory: str
    """Where its output is if it is a batch job. That of another is beside the record, in NAME.log."""


@dataclass(frozen=True)
class Places:
    """Where to find what a job has left."""

    directory: str
    logs: list[str]
    """The paths at which its output may be, the likeliest first."""
    is_certain: bool = True
    """Whether the record or the queue names the directory. The list of completed jobs can be forged."""


def records_of(user: str) -> Shell:
    """Return a command that sets `records` to the user's directory of them."""
    return sh("records=~{user}/.local/state/cluster-setup/jobs", user=user)


def recorded(job: Job, directory: str, program: Shell, keep_output: bool) -> Shell:
    """Return bash that runs the program which submits the job, and writes its record. A full home stops no job."""
    assert job.queue
    record = Record(name=job.name, title=job.title, directory=directory, output_directory=job.queue.directory)
    write = sh_file(
        __name__,
        "recorded.sh",
        name=job.name,
        record=json.dumps({"version": VERSION, **asdict(record)}),
        program=str(program),
        keep_output=keep_output,
        watched_in=job.watcher.directory if job.watcher else "",
        slurm_ids=sh("timeout 10 {ids}", ids=slurm_ids(job.name, job.user, "all")),
    )
    return lines(STOP_ON_ERRORS, records_of(job.user), write)


def random_name(job: SlurmJob) -> str | None:
    """Return the name that `run` gave the job, if Slurm still knows it."""
    return next((text for text in (job.comment.partition(" ")[0], job.name) if re.fullmatch(_RANDOM_NAME, text)), None)


def parse_record(stored: str, job: SlurmJob) -> Record | None:
    """Return the stored record, or None if it is damaged or is another job's."""
    with suppress(ValueError, TypeError, AttributeError):
        record = Record(**{key: value for key, value in json.loads(stored).items() if key in Record.__annotations__})
        if job.name in (record.name, record.title):  # IDs start again from 1 if Slurm loses its state.
            return record
    return None


def places(head: Head, job: SlurmJob) -> Places:
    """Return where the job's files are. A job that `run` has not started has only what Slurm knows."""
    known = random_name(job)
    script = sh_file(__name__, "read_record.sh", id=job.id, name=known or job.id, is_queued=bool(job.code))
    answer = head.ask(lines(records_of(head.user), script), "The job's record cannot be read.")
    records, stored, output = answer.split("\0")
    logs = [output] if output not in ("", "/dev/null") else []
    if record := parse_record(stored, job):
        stem = f"{record.output_directory}/slurm-{job.id}"
        logs += [f"{records}/{record.name}.log", f"{stem}.{record.name}.out", f"{stem}.out"]
        return Places(record.directory, logs)
    logs += [f"{directory}/slurm-{job.id}.out" for directory in (job.directory, head.description.shared_dir)]
    return Places(job.directory, logs, is_certain=bool(job.code))
