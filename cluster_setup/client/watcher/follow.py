"""The process beside the launcher, which reads the ranks' samples during one attempt and acts on them."""

import math
import os
import signal
import time
from contextlib import suppress
from dataclasses import replace

from cluster_setup.client.watcher import allocation
from cluster_setup.client.watcher.attempts import WAITS, why_unsaved
from cluster_setup.client.watcher.directory import Directory, say
from cluster_setup.client.watcher.failures import lost_nodes
from cluster_setup.client.watcher.hangs import find_hang, find_unseen_hang
from cluster_setup.client.watcher.history import Incident, Kind, Recovery
from cluster_setup.client.watcher.processes import Family
from cluster_setup.client.watcher.ranks import nodes_of
from cluster_setup.client.watcher.sample import WINDOW, Sample
from cluster_setup.client.watcher.stragglers import find_straggler, is_even
from cluster_setup.client.watcher.watcher import Watcher

_ROUND = 2
_STALE = 3 * WINDOW
_LAST_SECONDS = 15
"""How long before its time limit a job that has been warned is requeued."""
_PASSED: dict[Kind, str] = {
    "hang": "The job makes progress again.",
    "node": "The job's nodes answer again.",
    "slow": "The job no longer waits for a slow rank.",
}


class Follower:
    def __init__(self, watcher: Watcher, attempt: int) -> None:
        self.directory, self.policy, self.ranks = Directory(watcher.directory), watcher.policy, watcher.ranks
        self.attempt = attempt
        self._samples: dict[int, Sample] = {}
        self._ages: dict[int, float] = {}
        """For how long each rank's sample has not changed, in the time that this process has run."""
        self._ends = 0
        self._since_an_end = math.inf
        self._reported: set[Kind] = set()
        self._is_warned = False
        self._ask_slurm_at = 0.0

    def run(self) -> None:
        """Watch until the attempt is to end, and then end it."""
        shell = os.getppid()
        pause = max(_ROUND, self.ranks / 200)  # So that the share is asked for no more files as jobs grow.
        # If this node was cut off, the job may have gone on elsewhere.
        while os.getppid() == shell and self.directory.history().attempt == self.attempt:
            time.sleep(pause)
            if self.look(pause):
                return self._end_attempt(shell)
            if self.policy.signal:
                self._warn_or_requeue(margin=_LAST_SECONDS + 2 * pause)
        return None

    def look(self, seconds: float) -> bool:
        """Read the samples, and report what has changed. Return whether the attempt is to end."""
        self._ages = {rank: age + seconds for rank, age in self._ages.items()}
        for each in self.directory.samples(self.attempt):
            if each != self._samples.get(each.rank):
                self._samples[each.rank], self._ages[each.rank] = each, 0
        ended = list(self.directory.ends(self.attempt))
        self._since_an_end += seconds
        if len(ended) != self._ends:
            self._ends, self._since_an_end = len(ended), 0
        # A rank's end is progress. The others' samples may still tell of their wait for its last piece of work.
        running = [
            replace(each, quiet=min(each.quiet, self._since_an_end))
            for rank, each in self._samples.items()
            if all(rank != end.rank for end in ended)
        ]
        if stale := [each for each in running if self._ages[each.rank] >= _STALE]:
            if lost := self._lost(stale):
                return self._update("node", lost)
            fresh = [each for each in running if each not in stale]
            return self._update("hang", find_unseen_hang(fresh, stale, self.policy.patience))
        self._update("node", None)
        if len(running) + len(ended) < self.ranks:
            return False
        is_hung = self._update("hang", find_hang(running, ended, self.policy.patience, self.policy.ends_hung_jobs))
        # A report is withdrawn only once the ranks are even, or a rank that is barely slow would make it flap.
        if not ended and ((straggler := find_straggler(running)) or is_even(running)):
            self._update("slow", straggler)
        return is_hung

    def _lost(self, stale: list[Sample]) -> Incident | None:
        silent = allocation.silent(nodes_of(stale))
        unseen = round(max((self._ages[each.rank] for each in stale if each.node in silent), default=0))
        # A job that cannot start again loses nothing by waiting for a link to come back.
        is_fatal = bool(self.policy.retries) or (self.policy.ends_hung_jobs and unseen >= self.policy.patience)
        return lost_nodes(silent, unseen, is_fatal) if silent else None

    def _update(self, kind: Kind, incident: Incident | None) -> bool:
        """Report the incident if it is new, or else that the one of its kind has passed. Return whether it is fatal."""
        if incident and (incident.is_fatal or kind not in self._reported):
            self._reported.add(kind)
            if not self.directory.history().ending(self.attempt):
                self.directory.report(replace(incident, attempt=self.attempt))
        elif not incident and kind in self._reported:
            self._reported.remove(kind)
            self.directory.note(Recovery(kind=kind, attempt=self.attempt))
            say(_PASSED[kind])
        return bool(incident and incident.is_fatal)

    def _warn_or_requeue(self, margin: float) -> None:
        """Warn the ranks when the job's time is nearly up, and requeue it when only `margin` seconds are left."""
        if time.monotonic() < self._ask_slurm_at:
            return
        self._ask_slurm_at, slurm = time.monotonic() + WINDOW, allocation.job_state()
        if self._is_warned and slurm.is_running and slurm.seconds_left <= margin:
            if objection := why_unsaved(self.directory, self.attempt, self.policy):
                self.directory.refuse(objection)
            else:
                say(WAITS)
                allocation.requeue()
        elif not self._is_warned and (
            slurm.is_preempted or slurm.seconds_left <= self.policy.lead(slurm.limit) + margin
        ):
            name, self._is_warned = self.policy.signal_name, True
            event = "preempts the job" if slurm.is_preempted else f"ends the job in {slurm.seconds_left:.0f} s"
            cause = f"Slurm {event}. Its ranks get {name}, to save their work."
            self.directory.report(Incident(kind="preempted", attempt=self.attempt, cause=cause))
            self.directory.order(self.attempt, signal.Signals[name])

    def _end_attempt(self, shell: int) -> None:
        """Have the samplers kill the ranks, so that the launcher ends by itself. If it does not, end it too."""
        with suppress(OSError):
            os.kill(shell, signal.SIGALRM)
            self.directory.order(max(self.attempt + 1, self.directory.history().attempt))
        for number in (signal.SIGTERM, signal.SIGKILL):
            time.sleep(2 * WINDOW)
            for pid in set(Family().of(shell)) - {shell, os.getpid()}:
                with suppress(OSError):
                    os.kill(pid, number)
