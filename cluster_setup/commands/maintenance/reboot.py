"""`reboot`: reboot each node once its jobs have ended, and return it to service once it passes `verify`."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import gevent

from cluster_setup.client.slurm.nodes import MAINTENANCE
from cluster_setup.commands import verify
from cluster_setup.commands.driver import waiting
from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.driver.start import load_inventory, named_nodes, open_run
from cluster_setup.commands.maintenance.draining import Scheduler
from cluster_setup.core.diagnosis.ranking import REACH
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.names import fold
from cluster_setup.core.remote import NodeError
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.resources.running_work import all_jobs
from cluster_setup.core.results import Change, Finding, Report
from cluster_setup.features.shares.settings import shares_of
from cluster_setup.features.slurm.settings import uses_slurm

_REASON, _UNWELL = "waiting for a reboot", "not well after a reboot"
_POLL_SECONDS = 5
_SETTLING_SECONDS = 120
"""How long a node may fail `verify` after it is back. Its clock and its NFS server take that long to be ready."""
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def reboot(inventory: str, patterns: Collection[str], progress: Progress) -> Report:
    with open_run(load_inventory(inventory), progress, logged_as="reboot") as run:
        nodes, cluster = named_nodes(run.cluster, patterns, "NODES"), run.cluster
        with run.progress.stage("survey", run.report):
            run.connect_and_survey()
        run.report.findings[:] = [each for each in run.report.findings if {*nodes, cluster.head.name} & set(each.nodes)]
        if not run.has_head:
            return run.report
        nodes = [node for node in nodes if node not in run.failed]
        _refuse_this_machine(run, nodes)
        servers = {cluster.head.name, *(share.server for share in shares_of(cluster).values())}
        try:
            with run.progress.stage("reboot", run.report):
                rolling = _RollingReboot(run, inventory)
                if rolling.reboot_workers([node for node in nodes if node not in servers]):
                    rolling.reboot_servers([node for node in nodes if node in servers])
        except NodeError as error:
            run.mark_failed({cluster.head.name: error})
        done = {change.node for change in run.report.changes if change.what == "reboot"}
        if left := [node for node in nodes if node not in done and node not in run.failed]:
            run.report.notes.append(f"Not rebooted, in case the same would happen there: {fold(left)}.")
    return run.report


def _refuse_this_machine(run: Run, nodes: Sequence[str]) -> None:
    own = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else None
    for node in (node for node in nodes if run.survey.facts[node].boot == own):
        raise ClusterSetupError(
            f"This command runs on {node}, so it would not outlive that reboot. Run it from elsewhere."
        )


class _RollingReboot:
    """One rolling reboot. It stops at the first node that does not come back well."""

    def __init__(self, run: Run, inventory: str) -> None:
        self.run, self.inventory = run, inventory
        self.slurm = Scheduler(run) if uses_slurm(run.cluster) else None

    def reboot_workers(self, nodes: list[str]) -> bool:
        """Reboot the nodes as they fall idle, and return whether all are well. The first goes alone, as a trial."""
        self._drain(nodes)
        left, most = list(nodes), 1
        while left:
            batch = self._await_idle(left, needs_all=False)[:most]
            left, most = [node for node in left if node not in batch], len(nodes)
            unwell = self._reboot(batch)
            self._resume([*batch, *(left if unwell else ())])
            if unwell:
                return False
        return True

    def reboot_servers(self, nodes: list[str]) -> None:
        """Reboot the head and the shares' servers. Every job needs those, so the whole cluster is emptied first."""
        if nodes:
            self._drain(everyone := list(self.run.cluster.by_name))
            self._await_idle(everyone, needs_all=True)
            if not self._reboot(nodes):
                self._resume(everyone)

    def _drain(self, nodes: Collection[str]) -> None:
        """Drain the nodes, except those that are set aside already, by someone else or by a run that was cut off."""
        if self.slurm:
            states = self.slurm.states()
            free = [node for node in nodes if node in states and not states[node].is_set_aside]
            self.slurm.drain(free, _REASON)

    def _resume(self, nodes: Collection[str]) -> None:
        if self.slurm:
            self.slurm.resume(self._drained(nodes))

    def _drained(self, nodes: Collection[str]) -> list[str]:
        """Return those of the nodes that are drained for a reboot. Slurm adds to the reason if one falls silent."""
        states = self.slurm.states() if self.slurm else {}
        return [node for node in nodes if node in states and states[node].reason.startswith(MAINTENANCE + _REASON)]

    def _await_idle(self, nodes: list[str], needs_all: bool) -> list[str]:
        """Wait until any of the nodes has no job, or all have none. Return those that have none."""
        said = ""
        while True:
            states = self.slurm.states() if self.slurm else {}
            free = [node for node in nodes if node not in states or not states[node].is_busy]
            asked = (node for node in free if node not in self.run.failed)
            work, errors = self.run.fleet.each(asked, lambda node: waiting.describe_work(node, all_jobs()))
            self.run.mark_failed(errors)  # `_reboot` leaves those out.
            idle = [node for node in free if not work.get(node)]
            if len(idle) >= (len(nodes) if needs_all else 1):
                return idle
            if said != (said := fold(node for node in nodes if node not in idle)):
                self.run.progress.announce(f"waiting for the jobs on {said}")
            gevent.sleep(_POLL_SECONDS)

    def _reboot(self, nodes: list[str]) -> set[str]:
        """Reboot the nodes, report what is wrong with them afterwards, and return those that are unwell."""
        run = self.run
        run.progress.announce(f"rebooting {fold(nodes)}")
        back, errors = run.fleet.each((node for node in nodes if node not in run.failed), lambda node: node.reboot())
        run.mark_failed(errors)
        run.report.changes += [Change(node, "maintenance", "reboot") for node in back]
        deadline = time.monotonic() + _SETTLING_SECONDS * run.fleet.timeout_scale
        while (faults := self._faults(back)) and time.monotonic() < deadline:
            gevent.sleep(_POLL_SECONDS)
        run.report.findings += faults
        blamed = {node for fault in faults for node in fault.nodes}
        # Without the head, nothing has been verified.
        unwell = {node for node in nodes if node not in back or not blamed.isdisjoint((node, run.cluster.head.name))}
        if unwell and self.slurm:
            with suppress(NodeError):  # The head may be what is unwell.
                self.slurm.drain(self._drained(unwell), _UNWELL)
            run.report.notes.append(
                f"Nodes drained to reboot {fold(sorted(unwell))} stay drained. Mend the fault, then `resume` them."
            )
        return unwell

    def _faults(self, nodes: Collection[str]) -> list[Finding]:
        if not nodes:
            return []
        self.run.progress.announce(f"verifying {fold(nodes)}")
        report = verify.verify(self.inventory, verify.Options(quick=True, excuse_maintenance=False), Progress())
        errors = (each for each in report.findings if each.severity == "error")
        head = self.run.cluster.head.name
        return [each for each in errors if set(each.nodes) & set(nodes) or (head in each.nodes and each.check == REACH)]
