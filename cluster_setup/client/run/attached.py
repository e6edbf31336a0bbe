"""Running a job and relaying its output, without root. The job runs on the head, detached from the connection."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from cluster_setup.client.head import OwnLogin
from cluster_setup.client.launchers.job import Job, slurm_ids
from cluster_setup.client.run import ending
from cluster_setup.client.run.ending import JobOutcome, SlurmListener
from cluster_setup.client.run.output import JobOutput
from cluster_setup.client.run.send import send
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import BASH, Shell, program, sh, sh_file, words

_SSH_FAILED = 255
_SCRATCH = "/tmp"
"""Where the output waits to be relayed. A home is more often full."""


def attend(head: OwnLogin, job: Job, launch: Callable[[Job], Shell], output: JobOutput) -> JobOutcome:
    """Run the job until it ends. Ctrl-C ends it too, but a job in Slurm outlives a connection that is lost."""
    ranks = ""
    with suppress(ClusterSetupError):  # Without room on the share, all that is lost is which rank failed first.
        ranks = send(head, [], f".cluster-setup.{job.name}").directory
    job = job.with_options("--set", f"CLUSTER_SETUP_JOB={job.name}", *(("--record", ranks) if ranks else ()))
    listeners = SlurmListener(), SlurmListener()

    def pass_on(listener: SlurmListener, write: Callable[[bytes], None], data: bytes) -> None:
        listener.hear(data)
        write(data)

    ending.stop_on_signals()
    try:
        with closing(
            head.stream(_script(job, launch(job), ranks), partial(pass_on, listeners[1], output.stderr))
        ) as run:
            for chunk in iter(run.read, b""):
                pass_on(listeners[0], output.stdout, chunk)
            run.pass_on_errors()
            outcome = _outcome(head, job, is_connected=run.wait() != _SSH_FAILED)
        return listeners[0].correct(listeners[1].correct(outcome))
    except ending.Stopped as stopped:
        outcome = stopped.outcome
    except OSError as error:
        outcome = ending.stopped_by(error)
    head.ask(_stop_script(job), "The job could not be stopped. End it with `cluster-setup cancel`.")
    return outcome


def _script(job: Job, launch: Shell, ranks: str) -> Shell:
    failed_ranks = ending.records_script(ranks) if ranks else sh("")
    whole = sh_file(
        __name__,
        "launch.sh",
        name=job.name,
        launcher=str(launch),
        end=_end_file(job),
        ranks=ranks,
        failed_ranks=failed_ranks,
    )
    return sh_file(
        __name__,
        "attend.sh",
        end=_end_file(job),
        launch=words("exec", "setsid", BASH, "-c", program(whole).quoted),
        at_exit=sh("") if job.queue else _stop_script(job),  # Nothing else could end it, once we have gone.
    )


def _stop_script(job: Job) -> Shell:
    end_here = words(
        BASH, "-c", program(sh_file(__name__, "end_marked.sh", mark=f"CLUSTER_SETUP_JOB={job.name}")).quoted
    )
    return sh_file(
        __name__,
        "stop.sh",
        slurm_ids=slurm_ids(job.name, job.user, "pending,configuring,running,suspended") if job.queue else sh(""),
        still_queued=slurm_ids(job.name, job.user, "completing") if job.queue else sh(""),
        hosts=() if job.queue else [host.name for host in job.hosts],
        end_here=str(end_here),
    )


def _outcome(head: OwnLogin, job: Job, is_connected: bool) -> JobOutcome:
    """Work out how the job has ended, once its output has."""
    read = sh('end={end}; [ ! -O "$end" ] || { cat "$end"; rm "$end"; }', end=_end_file(job))
    status = ""
    with suppress(ClusterSetupError):
        status, _, ranks = head.ask(read, "").partition("\n")
    if status.isdecimal():
        return ending.first_failure(list(ending.failed_ranks(ranks))) or ending.launcher_outcome(int(status))
    if is_connected:
        return JobOutcome(1, "The job could not be followed.", "", f"See whether the head's {_SCRATCH} is full.")
    if not job.queue:
        return JobOutcome(1, "The connection to the head was lost, so the job was stopped.")
    advice = f"`cluster-setup logs --follow {job.title or job.name}` joins it again, and `cancel` ends it."
    return JobOutcome(1, "The connection to the head was lost. The job goes on.", "", advice)


def _end_file(job: Job) -> str:
    return f"{_SCRATCH}/.cluster-setup.{job.name}"
