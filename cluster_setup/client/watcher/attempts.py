"""What happens between a job's attempts: why one has ended, whether another follows, and on which nodes."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from cluster_setup.client.endings import lost_a_peer
from cluster_setup.client.watcher import allocation, failures
from cluster_setup.client.watcher.directory import Directory, say
from cluster_setup.client.watcher.history import History, Incident, Start
from cluster_setup.client.watcher.policy import HUNG, Policy
from cluster_setup.client.watcher.watcher import PROGRAM, Watcher
from cluster_setup.core.names import fold

AGAIN = "again"
_START_UP = 90
WAITS = "The job goes back into the queue. If too few healthy nodes are free, it waits for them."


def refusal(history: History, policy: Policy) -> str | None:
    """Return why the latest attempt's failure is the job's last, or None if it may start again."""
    faults = [each for each in history.incidents if each.is_fatal and each.kind != "preempted"]
    if len(faults) > policy.retries:
        return f"The job has no retry left: it was given --retries {policy.retries}."
    if len(faults) > 1 and faults[-2].attempt == history.attempt - 1 and failures.is_same_error(*faults[-2:]):
        return "The same error has come twice, so the job does not start again."
    return None


def begin(watcher: Watcher) -> int | None:
    """Open the next attempt, and return its number; or None if Slurm has requeued a job that has no retry left."""
    directory, policy = Directory(watcher.directory), watcher.policy
    directory.path.mkdir(0o700, exist_ok=True)  # A job can be requeued after it has ended.
    history = directory.history()
    if history.starts and not history.ending(history.attempt):
        lost = allocation.out_of_service(history.starts[-1].nodes)
        requeued = Incident(kind="preempted", cause="Slurm has requeued the job.")
        directory.report(replace(failures.lost_nodes(lost) if lost else requeued, attempt=history.attempt))
        history = directory.history()
    if policy.retries and (reason := refusal(history, policy)):
        directory.refuse(reason)
        directory.tidy(is_over=True)
        return None
    if history.starts:
        allocation.end_steps()
        if _drains_a_node(watcher):
            _requeue()  # If Slurm will not, trying these nodes is better than giving up.
    attempt, log = history.attempt + 1, os.path.realpath("/proc/self/fd/2") if allocation.job_id() else ""
    directory.tidy(is_over=False)
    directory.note(Start(attempt=attempt, nodes=allocation.nodes(), log=log))
    directory.order(attempt)
    if attempt:
        say(f"Attempt {attempt} begins, on {fold(allocation.nodes())}.")
    return attempt


def conclude(watcher: Watcher, attempt: int, status: int, is_ending: bool) -> int | str:
    """Close the attempt whose launcher has ended with this status. Return the job's status, or `AGAIN`.

    `is_ending` means that a signal has told the job's script to end.
    """
    directory, policy = Directory(watcher.directory), watcher.policy
    slurm = allocation.job_state() if status or is_ending or policy.resumes else allocation.JobState()
    # This node may have been cut off, while the job went on elsewhere.
    if slurm.is_requeued or directory.history().attempt != attempt:
        return status
    may_go_on = slurm.is_running and not is_ending
    if not directory.history().ending(attempt):
        if slurm.is_preempted:
            directory.report(Incident(kind="preempted", attempt=attempt, cause="Slurm has preempted the job."))
        elif status and (found := _cause(watcher, attempt, status, may_go_on, slurm.ended)):
            (directory.note if watcher.is_attended else directory.report)(replace(found, attempt=attempt))
    ending = directory.history().ending(attempt)
    if ending and may_go_on and policy.resumes and _starts_again(directory, ending, policy):
        # A script that has only just started cannot take a warning.
        has_time = not policy.signal or slurm.seconds_left > policy.lead(slurm.limit) + _START_UP
        if ending.kind not in ("node", "preempted") and has_time:
            return AGAIN
        _requeue()
        return status or 1
    is_hung = bool(ending and ending.kind == "hang")
    if is_hung and not watcher.is_attended:
        directory.refuse("The job has been ended as hung. With --retries it would start again.")
    directory.tidy(is_over=True)
    return HUNG if is_hung else status


def note_lost(path: str, nodes: Sequence[str], unseen: int) -> None:
    """From the head, tell a job that is being requeued of its lost nodes. Its own watcher may be lost with them."""
    directory = Directory(path)
    history = directory.history()
    incident = replace(failures.lost_nodes(nodes, unseen), attempt=history.attempt)
    if history.starts and not history.ending(history.attempt) and set(nodes) & set(history.starts[-1].nodes):
        directory.note(incident)
        with suppress(OSError):
            log = os.open(history.starts[-1].log, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
            os.write(log, f"cluster-setup: {incident.as_text()}\ncluster-setup: {WAITS}\n".encode())


def _cause(watcher: Watcher, attempt: int, status: int, may_go_on: bool, until: float) -> Incident | None:
    """Return the incident that made the attempt fail, if one can be found.

    Slurm's signal may reach a rank before its supervisor, so a rank that ended after `until` is no cause.
    """
    directory = Directory(watcher.directory)
    ends = [each for each in directory.ends(attempt) if each.time < until]
    first = failures.first_failed(ends)
    if may_go_on and (not first or lost_a_peer(first.output)):
        ended = {each.rank for each in ends}
        missing = [each for each in directory.samples(attempt) if each.rank not in ended]
        nodes = {each.node for each in missing}.union(allocation.nodes())
        if silent := allocation.silent(sorted(nodes - {each.node for each in ends})):
            return failures.lost_nodes(silent)
        if ended and missing:
            return failures.vanished(missing)
    if first and (may_go_on or not lost_a_peer(first.output)):
        return failures.failure(first, watcher.workplace)
    if may_go_on and watcher.policy.retries:
        return Incident(kind="error", cause=f"The launcher ended with status {status}, and no rank failed before it.")
    return None


def _starts_again(directory: Directory, ending: Incident, policy: Policy) -> bool:
    """Return whether another attempt follows. Say why not, if the user might expect one."""
    if ending.kind == "preempted":
        objection = why_unsaved(directory, ending.attempt, policy) if policy.signal else None
    elif policy.retries:
        objection = refusal(directory.history(), policy)
    else:
        return False
    if objection:
        directory.refuse(objection)
    return not objection


def why_unsaved(directory: Directory, attempt: int, policy: Policy) -> str | None:
    """Return why the script saved nothing at the warning signal, or None. Requeued, it would repeat its work."""
    if not any(each.is_warned for each in directory.samples(attempt)):
        return f"The script has no handler for {policy.signal_name} and saved nothing, so it does not start again."
    if (first := failures.first_failed(list(directory.ends(attempt)))) and failures.has_raised(first):
        return f"The script has raised an error after {policy.signal_name}, so it does not start again."
    return None


def _drains_a_node(watcher: Watcher) -> bool:
    """Have each of the job's nodes run its health check. Return whether one has failed it."""
    faults = allocation.faults([PROGRAM, "watch", watcher.directory, "examine"])
    for node, fault in faults.items():
        say(f"{node} has been drained: {fault}.")
    return bool(faults)


def _requeue() -> None:
    say(WAITS)
    allocation.requeue()
    say("Slurm has not requeued the job.")
