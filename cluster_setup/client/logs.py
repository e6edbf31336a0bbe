"""`logs`: a job's output, from where it lies on the cluster."""

from collections.abc import Callable
from contextlib import closing

from cluster_setup.client.head import Head
from cluster_setup.client.jobs import end_message, find_job, remark
from cluster_setup.client.launchers import sbatch
from cluster_setup.client.records import places
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import lines, sh, sh_file
from cluster_setup.core.text import excerpt

_DONE = "done"
# The input ends when the connection does.
_PAUSE = sh("read -rt 1 _ || (($? > 128))")


def logs(head: Head, wanted: str, follow: bool, write: Callable[[bytes], None], say: Callable[[str], None]) -> None:
    """Pass the job's output to `write`; with `follow`, until the job ends. Stopping this leaves the job alone."""
    job = find_job(head, wanted)
    head = head.acting_for(job.user)
    if job.state == "pending":
        say(f"Job {job.id} waits: {remark(job)}")
    candidates = places(head, job).logs
    script = lines(
        sh_file(
            __name__,
            "find_log.sh",
            id=job.id,
            candidates=candidates,
            share=head.description.shared_dir,
            directory=candidates[-1].rpartition("/")[0],
        ),
        sbatch.follow(locate=sh("find_log"), pause=_PAUSE if follow else sh("false")),
        sh('echo {done} "${output:-}" >&2', done=_DONE),
    )
    with closing(head.stream(script)) as stream:
        for chunk in iter(stream.read, b""):
            write(chunk)
        complaint = stream.complaint()
    word, _, path = complaint.rstrip("\n").rpartition("\n")[2].partition(" ")
    if word != _DONE:
        raise ClusterSetupError(f"The log broke off. The job is not affected.\n{excerpt(complaint)}".strip())
    if not path and job.is_over and not job.never_ran:
        raise ClusterSetupError(f"Job {job.id} has left no log. It was looked for in {', '.join(candidates)}.")
    if follow:
        say(end_message(job if job.is_over else find_job(head, str(job.id))))
    elif not path and job.state != "pending":
        say(f"Job {job.id} has no output{'' if job.is_over else ' yet'}.")
