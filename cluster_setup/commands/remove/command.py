"""`remove`: drain a node, have it leave, and take it off every list on the others."""

import time
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import gevent

from cluster_setup.commands.driver import waiting
from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.driver.start import load_inventory, named_nodes, open_run
from cluster_setup.commands.remove.stages import LEAVE, UNDO
from cluster_setup.core.errors import UsageError
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.names import fold
from cluster_setup.core.remote import NodeError, Remote
from cluster_setup.core.removal import Removal, node_busy
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.resources.running_work import all_jobs
from cluster_setup.core.results import Finding, Report
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.survey import Survey
from cluster_setup.features import all_stages
from cluster_setup.features.slurm.settings import uses_slurm
from cluster_setup.features.ssh.removal import users_with_the_heads_key


def remove(inventory: str, pattern: str, undo: bool, wait: int, progress: Progress) -> Report:
    with open_run(load_inventory(inventory), progress, logged_as="remove") as run:
        leaving, report, progress = named_nodes(run.cluster, [pattern], "NODE"), run.report, run.progress
        _check_removable(run.cluster, leaving)
        with progress.stage("survey", report):
            run.connect_and_survey(exclusive=True)
        if not run.has_head or _would_lock_us_out(run, leaving) or _has_changes_that_wait(run):
            return report
        with progress.stage("drain", report):
            deadline = time.monotonic() + wait
            _drain(run, leaving, deadline)
            _await_other_jobs(run, leaving, deadline)
        if any(finding.id in ("node-busy", "slurm-controller-down") for finding in report.findings):
            return report
        run.interrupt_jobs = True  # Only a dead node can still have jobs, and it is the usual one to remove.
        absent = [name for name in leaving if name in run.failed and run.failed[name].id == "unreachable"]
        report.findings[:] = [each for each in report.findings if not set(each.nodes) <= set(absent)]
        report.findings += _shared_key_warnings(run, leaving)
        for stage in (LEAVE, UNDO) if undo else (LEAVE,):
            with progress.stage(stage.name, report):
                run.apply(stage, leaving)
        with progress.stage("revoke", report):
            _update_node_lists(run, _without(run.cluster, leaving))
        run.seal_backups()
        if uses_slurm(run.cluster) and (left := [name for name in leaving if name in run.failed]):
            report.notes.append(f"{fold(left)} may still have the MUNGE key: provision with --rotate-munge-key.")
        report.notes.append(f"Now take {pattern} out of {inventory}, or the next provision will add it again.")
    return report


def _check_removable(cluster: Cluster, leaving: list[str]) -> None:
    """Raise UsageError if the cluster cannot do without these nodes."""
    if cluster.head.name in leaving:
        raise UsageError(f"{cluster.head.name} is the head. Provision with another `head` first.")
    if not any(cluster.computes(node) for node in cluster.nodes if node.name not in leaving):
        raise UsageError("No compute node would be left.")
    for removal in _removals(cluster):
        for objection in removal.objections(cluster, leaving):
            raise UsageError(objection)


def _without(cluster: Cluster, leaving: list[str]) -> Cluster:
    rest = replace(cluster, nodes=tuple(node for node in cluster.nodes if node.name not in leaving))
    for removal in _removals(cluster):
        rest = removal.without(rest, leaving)
    return rest


def _removals(cluster: Cluster) -> list[Removal]:
    return [feature.removal for feature in cluster.features if feature.removal]


def _would_lock_us_out(run: Run, leaving: list[str]) -> bool:
    """Fail each leaving node on which the login's home is on a share, and return whether any has failed."""

    def look(node: Remote) -> None:
        context = NodeContext.of(run.survey, node.name)
        home = node.check(sh("getent passwd {login} | cut -d : -f 6", login=context.facts.login)).strip()
        if share := context.cluster.share_of(home):
            fix = "Reach this node as root, or as a user whose home is its own, and remove it again."
            raise NodeError(f"the login's home is on {share}, which the node would lose", home, fix, "login-on-share")

    _, errors = run.fleet.each((name for name in leaving if name not in run.failed), look)
    run.mark_failed(errors)
    return bool(errors)


def _has_changes_that_wait(run: Run) -> bool:
    """Report the inventory's other changes that running jobs hold back, and return whether there are any.

    Rewriting the lists of nodes would bring those changes along.
    """
    lists_only = copy(run)
    lists_only.in_limit, lists_only.survey = frozenset(), replace(run.survey, targets=frozenset())
    findings = lists_only.hold_back(all_stages(), lists_only.plans(all_stages()))
    fix = "Take that change out of the inventory, or provision it, before you remove a node."
    run.report.findings += [replace(finding, fix=fix) for finding in findings]
    return bool(findings)


def _shared_key_warnings(run: Run, leaving: list[str]) -> Iterator[Finding]:
    for name in (name for name in leaving if name not in run.failed):
        if users := users_with_the_heads_key(NodeContext.of(run.survey, name)):
            yield Finding(
                id="key-still-valid",
                severity="warning",
                nodes=(name,),
                cause=f"the node has had the same private key as the head for {', '.join(users)}, which is still valid",
                fix="If you distrust the node, move that ~/.ssh/id_ed25519 aside on the other nodes, and provision.",
            )


def _drain(run: Run, leaving: list[str], deadline: float) -> None:
    head = run.fleet[run.cluster.head.name]
    for removal in _removals(run.cluster):
        run.mark_failed(removal.drain(run.survey, head, leaving, deadline, run.report.changes.append))


def _await_other_jobs(run: Run, leaving: list[str], deadline: float) -> None:
    """Wait for the jobs that `run` has started outside Slurm."""

    def look(node: Remote) -> None:
        while (jobs := waiting.describe_work(node, all_jobs())) and time.monotonic() < deadline:
            gevent.sleep(2)
        if jobs:
            raise node_busy(jobs)

    run.mark_failed(run.fleet.each((name for name in leaving if name not in run.failed), look)[1])


def _update_node_lists(run: Run, rest: Cluster) -> None:
    """Rewrite the lists of nodes on those that remain. As outside --limit, nothing else is changed."""
    facts = {name: each for name, each in run.survey.facts.items() if name in rest.by_name}
    run.cluster, run.in_limit = rest, frozenset()
    run.survey = Survey(rest, facts, frozenset())
    for stage in all_stages():
        run.apply(stage)
