"""Reading from the head what the watchers have written of a user's jobs."""

from collections.abc import Sequence

from cluster_setup.client.head import Head
from cluster_setup.client.records import parse_record, random_name, records_of
from cluster_setup.client.slurm.jobs import SlurmJob
from cluster_setup.client.watcher.history import FILE, History
from cluster_setup.core.shell import Shell, lines, sh_file


def reading(user: str, jobs: Sequence[SlurmJob], pattern: str = FILE) -> Shell:
    """Return a script for the jobs' user, which prints the files of their watchers that match the pattern."""
    names = [random_name(job) or job.id for job in jobs]
    return lines(records_of(user), sh_file(__name__, "read_watched.sh", jobs=names, wanted=pattern))


def parse(output: str, jobs: Sequence[SlurmJob]) -> dict[int, str]:
    """Return the text that `reading` has printed for each job that is watched."""
    parts = output.split("\0")
    answers = zip(jobs, parts[::2], parts[1::2], strict=False)
    return {job.id: text for job, stored, text in answers if parse_record(stored, job)}


def read(head: Head, jobs: Sequence[SlurmJob], pattern: str = FILE) -> dict[int, str]:
    """Ask the head for the watchers' files that match the pattern. Return their text for the user's own jobs."""
    own = [job for job in jobs if job.user == head.user]
    return parse(head.ask(reading(head.user, own, pattern), "The jobs' records cannot be read."), own) if own else {}


def histories(head: Head, jobs: Sequence[SlurmJob]) -> dict[int, History]:
    """Return each job's history. That of another user's job, or of one that is not watched, is empty."""
    texts = read(head, jobs)
    return {job.id: History.parse(texts.get(job.id, "")) for job in jobs}
