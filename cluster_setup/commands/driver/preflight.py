"""Preflight: find every reason not to begin, on all nodes, before any is changed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cluster_setup.commands.driver import obstacles
from cluster_setup.commands.driver.bundle_check import bundle_findings
from cluster_setup.commands.driver.run import Run
from cluster_setup.core.plan import Plan
from cluster_setup.core.remote import Outcome, Remote, Script
from cluster_setup.core.resources.resource import Deferred, Requirement, Resource
from cluster_setup.core.results import Finding, has_error
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import Stage

_SKIPPED = ("unreachable", "unexpected-answer")
"""A worker with one of these errors is left out, and keeps its entries on the others."""


def preflight(run: Run, stages: Sequence[Stage], runs_job: bool = False) -> tuple[dict[str, Plan], bool]:
    """Report what stands in the way of a surveyed run. Return each node's plan, and whether changes may begin.

    `runs_job` says that a job will follow, so that the run has something to do even if nothing changes.
    """
    if not run.has_head:
        return {}, False
    findings = list(run.preflight_findings(stages))
    plans = run.plans(stages)
    waiting = run.hold_back(stages, plans)
    chosen = {stage.name for stage in stages} - run.waiting
    in_the_way: dict[str, obstacles.Found] = {}

    def examine(node: Remote) -> list[Finding]:
        plan = plans[node.name]
        refused = [finding for finding, resource in plan.refusals.items() if not resource.for_user]
        if node.name not in run.in_limit:
            return refused
        due = [pending.resource for pending in plan.pending if pending.stage in chosen]
        found = in_the_way[node.name] = obstacles.search(node, due, not run.survey.facts[node.name].provisioned)
        # Trying out a change that has an obstacle would only fail for that reason, and blame another.
        clear = [resource for resource in due if found.keys().isdisjoint(resource.obstacles())]
        return [*refused, *_unmet_needs(run, node, clear, chosen)]

    examined, errors = run.fleet.each(plans, examine)
    run.mark_failed(errors)
    findings += [finding for each in examined.values() for finding in each]
    findings += obstacles.as_findings({name: in_the_way[name] for name in plans if name in in_the_way})
    if run.has_head and (runs_job or any(plan.pending for plan in plans.values())):
        findings += [finding for stage in stages for finding in stage.inquiry(run.survey, run.fleet, plans, runs_job)]
    if run.cluster.bundle and any(plan.pending for plan in plans.values()):
        findings[:0] = bundle_findings(run, run.cluster.bundle, plans)
    # Neither running work nor what is wrong with one user's own files stops the other changes.
    user_findings = [finding for plan in plans.values() for finding, each in plan.refusals.items() if each.for_user]
    run.report.findings += [*findings, *waiting, *user_findings]
    unfit = any(error.id not in _SKIPPED and name in run.in_limit for name, error in run.failed.items())
    return plans, run.has_head and not unfit and not has_error(findings)


def _unmet_needs(run: Run, node: Remote, resources: Sequence[Resource], stages: set[str]) -> Iterator[Finding]:
    """Yield what one node lacks for these changes: an earlier stage, a requirement, or room on a disk."""
    missing = (each for each in resources if isinstance(each, Deferred) and each.after not in stages)
    if deferred := next((each for each in missing if not each.for_user), None):
        yield deferred.error().finding(node.name)

    # The rest costs more round trips, but only where there is something to download or install.
    prober = run.probers[node.name]
    requirements = list(dict.fromkeys(need for each in resources for need in each.requirements(prober.seen(each))))
    if requirements and run.fleet.tunnel and not node.has_tunnel:
        cause = "the node's sshd refuses to forward a port, so the node cannot download through the controller"
        fix = "Allow forwarding (AllowTcpForwarding remote, and no `restrict` on the key), or use a `bundle`."
        yield Finding(id="no-package-source", nodes=(node.name,), cause=cause, fix=fix)
        return
    space = [entry for resource in resources for entry in resource.space().items()]
    with run.progress.task(node.name, "try package sources"):
        outcomes = [outcome_of(need, node) for need in requirements]
        answers = [outcome.stdout for outcome in node.batch([_free_space(path) for path, _ in space])]
    for need, outcome in zip(requirements, outcomes, strict=True):
        if not outcome.ok:
            yield replace(need.error, evidence=outcome.complaint).finding(node.name)
    yield from _full_disks(node.name, [megabytes for _, megabytes in space], answers)


def outcome_of(need: Requirement, node: Remote) -> Outcome:
    """Test the requirement. Nodes that are alike share a success, but each gets its own evidence of a failure."""
    if need.digest_script and (digest := node.batch([need.digest_script])[0]).ok:
        first, outcome = node.fleet.once((need.script, digest.stdout), lambda: (node, node.batch([need.script])[0]))
        if outcome.ok or first is node:
            return outcome
    return node.batch([need.script])[0]


def _free_space(path: str) -> Script:
    return Script(
        sh(
            """path={path}; until [ -e "$path" ]; do path=$(dirname "$path"); done
            df --block-size=1M --output=avail,target "$path" | tail -n 1""",
            path=path,
        )
    )


def _full_disks(node: str, needs: list[int], answers: list[str]) -> Iterator[Finding]:
    needed, free = Counter[str](), {}
    for megabytes, answer in zip(needs, answers, strict=True):
        if answer:
            available, mount = answer.strip().split(maxsplit=1)
            needed[mount] += megabytes
            free[mount] = int(available)
    for mount, megabytes in needed.items():
        if free[mount] < megabytes:
            yield Finding(
                id="disk-full",
                nodes=(node,),
                cause=f"the file system at {mount} has too little room",
                evidence=f"{free[mount]} MB are free, and about {megabytes} MB are needed",
                fix=f"Free some space there (see `du -xh --max-depth=2 {mount} | sort -h`), or move `conda_prefix`.",
            )
