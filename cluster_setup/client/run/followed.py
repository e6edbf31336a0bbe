"""Following a batch job's log through all its attempts, so that `run` behaves as for an attached job."""

from cluster_setup.client.head import Head
from cluster_setup.client.jobs import cancel, find_job
from cluster_setup.client.logs import logs
from cluster_setup.client.run.ending import JobOutcome, Stopped, stop_on_signals, stopped_by
from cluster_setup.client.run.output import JobOutput


def follow(head: Head, id: str, output: JobOutput) -> JobOutcome:
    """Show the job's log until it ends. Ctrl-C or SIGTERM cancels it, but it outlives a lost connection."""
    stop_on_signals()
    try:
        logs(head, id, True, output.stdout, output.say)
        job = find_job(head, id)
        return JobOutcome(0 if job.state == "done" else job.status or 1)
    except Stopped as stopped:
        outcome = stopped.outcome
    except OSError as error:
        outcome = stopped_by(error)
    output.say(cancel(head, id))
    return outcome
