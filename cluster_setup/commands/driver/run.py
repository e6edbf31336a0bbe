"""One run over a cluster: survey it, see what differs, and change that."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from statistics import median_high

from cluster_setup.commands.driver import lock, waiting
from cluster_setup.commands.driver.backups import Backups
from cluster_setup.commands.driver.disk_faults import explain_disk_fault
from cluster_setup.commands.driver.prober import Prober
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.settings import VIA_CONTROLLER
from cluster_setup.core.plan import Pending, Plan
from cluster_setup.core.remote import Fleet, NodeError, Remote
from cluster_setup.core.remote.tunnel import Tunnel
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.resources.resource import Blocked, Deferred, Difference, Resource
from cluster_setup.core.results import Change, Finding, Report
from cluster_setup.core.stage import HUNG_HOMES, NodeContext, Stage, Step
from cluster_setup.core.survey import Survey
from cluster_setup.core.survey.facts import Facts
from cluster_setup.core.survey.questions import HEAD_LOOKUPS, questions
from cluster_setup.core.survey.reading import parse

# How many resources are probed again after a change. Probing all of them each time would take quadratic time.
_LOOK_AHEAD = 12
# How long a healthy node takes for the survey. Time limits grow with the ratio to this.
_USUAL_SECONDS = 0.35


class Run:
    """The state of one command's work on a cluster: its connections, survey, failed nodes, backups and report."""

    def __init__(
        self,
        cluster: Cluster,
        fleet: Fleet,
        progress: Progress,
        limit: Collection[str] = (),
        take_over: Collection[str] = (),
        may_reboot: bool = False,
    ) -> None:
        self.cluster, self.fleet, self.progress = cluster, fleet, progress
        self.report, self.backups = Report(), Backups()
        self.survey = Survey(cluster, {}, frozenset(limit or cluster.by_name), frozenset(take_over), may_reboot)
        self.in_limit = self.survey.targets
        """The nodes within --limit, even if they fail. On the others, only the lists of nodes are updated."""
        self.failed: dict[str, NodeError] = {}
        """The nodes that have failed, and take no further part."""
        self.interrupt_jobs = False
        """Whether a change may break running work."""
        self.waiting: set[str] = set()
        """The stages that are left out, because they would break running work."""
        self._given_up: set[tuple[str, str | None]] = set()
        """The (node, user) pairs for which a resource has failed. That user's other files there are left alone."""
        self.probers = {name: Prober(fleet[name]) for name in cluster.by_name}

    @property
    def nodes(self) -> list[str]:
        """The nodes that are still taking part, the head first."""
        return [node.name for node, _ in self.survey.present if node.name not in self.failed]

    @property
    def has_head(self) -> bool:
        """Whether the head is still taking part."""
        return self.cluster.head.name not in self.failed

    def set_up_tunnel(self) -> None:
        """Set up the tunnel through which nodes download, if the inventory asks for it. Call it before connecting."""
        if self.cluster.settings.proxy == VIA_CONTROLLER and not self.cluster.bundle:
            self.fleet.tunnel = Tunnel()
            self.survey = replace(self.survey, tunnel=self.fleet.tunnel.url)

    def connect_and_survey(self, exclusive: bool = False, accept_keys: Collection[str] = ()) -> None:
        """Connect to every node and survey it: the first round trip. An `exclusive` run takes the cluster's lock."""

        @cache  # The head may be needed twice.
        def connected(node: Remote) -> Remote:
            self._connect(node, exclusive, node.name in accept_keys)
            return node

        def ask(node: Remote) -> Facts:
            with self.progress.task(node.name, "connect"):
                return self._survey_node(connected(node))

        if any(HEAD_LOOKUPS.gather(self.cluster)):
            self.mark_failed(self.fleet.each([self.cluster.head.name], lambda head: self._look_up(connected(head)))[1])
        facts, errors = self.fleet.each([name for name in self.cluster.by_name if name not in self.failed], ask)
        self.survey = replace(self.survey, facts=facts)
        self.fleet.names = {each.address: name for name, each in facts.items()}
        # Scale the time limits by the median, so that one stuck node does not lengthen every wait.
        seconds = median_high([each.seconds for each in facts.values()] or [0])
        self.fleet.timeout_scale = max(1, min(8, round(seconds / _USUAL_SECONDS)))
        self.mark_failed(errors)

    def connect_to_head(self) -> Remote:
        """Connect to the head alone, and learn from it who the job users are. Raise an error if that fails."""
        head = self.fleet[self.cluster.head.name]
        try:
            head.connect()
            self._look_up(head)
        except NodeError as error:
            raise error.on(head.name) from None
        return head

    def _look_up(self, head: Remote) -> None:
        for lookup in list(HEAD_LOOKUPS.gather(self.cluster)):
            self.cluster = lookup(self.cluster, head, self.report.notes.append)
        self.survey = replace(self.survey, cluster=self.cluster)

    def connect(self, exclusive: bool) -> list[str]:
        """Connect to every node and return those reached. It makes no survey, which a bad run may have broken."""
        reached, errors = self.fleet.each(self.cluster.by_name, lambda node: self._connect(node, exclusive))
        self.mark_failed(errors)
        return list(reached)

    def mark_failed(self, errors: dict[str, NodeError]) -> None:
        """Report each node's error, and leave those nodes out of the rest of the run."""
        if errors:
            self.failed |= errors
            self.report.findings += [error.finding(name) for name, error in errors.items()]
            self.survey = replace(self.survey, targets=self.survey.targets.difference(errors))

    def preflight_findings(self, stages: Sequence[Stage]) -> Iterator[Finding]:
        """Yield the findings of the stages' preflight, and add its notes to the report."""
        for result in (result for stage in stages for result in stage.preflight(self.survey)):
            if isinstance(result, str):
                self.report.notes.append(result)
            else:
                yield result

    def note_limitations(self, stages: Sequence[Stage]) -> None:
        """Add to the report what the software of these stages cannot do on the nodes."""
        if self.has_head:
            self.report.notes += [note for stage in stages for note in stage.limitations(self.survey)]

    def plans(self, stages: Sequence[Stage]) -> dict[str, Plan]:
        """Probe every resource on every node, in the second round trip, and return each node's plan."""
        plans, errors = self.fleet.each(self.nodes, lambda node: self._plan(node.name, stages))
        self.mark_failed(errors)
        return plans

    def hold_back(self, stages: Sequence[Stage], plans: dict[str, Plan]) -> list[Finding]:
        """Leave out, on all nodes, each stage that would break running work on any. Return the reasons.

        With `interrupt_jobs` none is left out, and the findings are warnings that name that work.
        In a stage that rewrites a list of nodes, those outside the limit are asked too. The exports are such a list,
        and rewriting them would give those nodes one half of a change to the shares.
        """
        list_stages = {each.stage for plan in plans.values() for each in plan.pending if each.resource.membership}

        def changes(name: str) -> Iterator[Pending]:
            yield from plans[name].pending
            context = NodeContext.of(self.survey, name)
            for stage in (stage for stage in stages if stage.name in list_stages and name not in self.in_limit):
                for each in (each for step in stage.steps for each in step(context)):
                    if each.in_use_by and not each.membership and (difference := self.probers[name].compare(each)):
                        yield Pending(stage.name, each, difference.what)

        def ask(node: Remote) -> list[Finding]:
            found: list[Finding] = []
            for each in changes(node.name):
                if self.interrupt_jobs:
                    found += waiting.interruption_warnings(node, each.resource.in_use_by, each.what)
                elif error := self._reason_to_wait(node, each.stage, each.resource, each.what):
                    self.waiting.add(each.stage)
                    found.append(error.finding(node.name))
            return found

        findings, errors = self.fleet.each(plans, ask)
        self.mark_failed(errors)
        return [finding for each in findings.values() for finding in each]

    def add_diffs(self, plans: dict[str, Plan]) -> None:
        """Fetch the diff of each pending change, and store it in the plan."""

        def fetch(node: Remote) -> None:
            for each in plans[node.name].pending:
                each.diff = each.resource.diff(node)

        self.mark_failed(self.fleet.each(plans, fetch)[1])

    def apply(self, stage: Stage, only: Collection[str] = ()) -> None:
        """Take the nodes through the stage's steps, as long as the head has not failed."""
        for step in stage.steps:
            if self.has_head:
                self.apply_step(stage, step, [name for name in self.nodes if not only or name in only])

    def apply_step(self, stage: Stage, step: Step, names: Sequence[str]) -> bool:
        """Bring the nodes in line with one step, and survey those that it has changed. Return whether none failed."""
        changed, errors = self.fleet.each(names, partial(self._apply_on, stage, step))
        if facts := {name: each for name, each in changed.items() if each}:
            self.survey = replace(self.survey, facts={**self.survey.facts, **facts})
        self.mark_failed(errors)
        return not errors

    def has_work(self, stage: Stage, step: Step, name: str) -> bool:
        """Return whether `apply_step` would change the node, or fail on it."""

        def differs(node: Remote) -> bool:
            resources = self._resources(name, step)
            self._probe(name, resources)
            return any(self._difference(name, resource) for resource in resources)

        return stage.name not in self.waiting and self.fleet.each([name], differs)[0].get(name, True)

    def seal_backups(self, only: Collection[str] = ()) -> None:
        """Complete the backups on the changed nodes that can still be reached. A failure is only a warning."""

        def seal(node: Remote) -> None:
            try:
                self.backups.seal(node)
            except NodeError as error:
                raise explain_disk_fault(node, error, ()) from None

        unreachable = {name for name, error in self.failed.items() if error.id == "unreachable"}
        nodes = [name for name in self.backups.unsealed if name not in unreachable and (not only or name in only)]
        _, errors = self.fleet.each(nodes, seal)
        self.report.findings += [replace(error.finding(name), severity="warning") for name, error in errors.items()]

    def _connect(self, node: Remote, exclusive: bool, accept_new_key: bool = False) -> None:
        node.connect(accept_new_key)
        if exclusive and node.name == self.cluster.head.name:
            lock.hold(node)

    def _survey_node(self, node: Remote) -> Facts:
        model = self.cluster.by_name[node.name]
        return parse(self.cluster, model, self.probers[node.name].ask(questions(self.cluster, model)))

    def _apply_on(self, stage: Stage, step: Step, node: Remote) -> Facts | None:
        """Bring one node in line with one step. If its answers to the survey may have changed, return the new ones."""
        if stage.name in self.waiting:
            return None
        name = node.name
        prober, resources, changed = self.probers[name], self._resources(name, step), False
        is_stale = False
        for index, resource in enumerate(resources):
            if (name, resource.for_user) in self._given_up:
                continue
            ahead = [each for each in resources[index:] if (name, each.for_user) not in self._given_up]
            try:
                self._probe(name, ahead[: 1 if changed else None])
                if difference := self._difference(name, resource):
                    with self.progress.task(name, difference.what, changes=True):
                        self._change(prober, stage, difference, ahead[:_LOOK_AHEAD])
                    self.report.changes.append(Change(name, stage.name, difference.what))
                    changed = True
                    # Only the head is asked about the lists of nodes.
                    is_stale |= not (resource.membership and difference.update) or name == self.cluster.head.name
            except NodeError as error:
                if not resource.for_user or error.id == "unreachable":
                    raise
                self.report.findings.append(error.finding(name))
                self._given_up.add((name, resource.for_user))
        return self._survey_node(node) if is_stale and stage.resurvey else None

    def _resources(self, name: str, step: Step) -> list[Resource]:
        """Return the step's resources for a node. Outside the limit, those are only the lists of nodes."""
        resources = step(NodeContext.of(self.survey, name))
        return [resource for resource in resources if name in self.in_limit or resource.membership]

    def _difference(self, name: str, resource: Resource) -> Difference | None:
        """Return the change that a resource needs, if any. Outside the limit, only updates to what exists count."""
        difference = self.probers[name].compare(resource)
        return difference if difference and (name in self.in_limit or difference.update) else None

    def _probe(self, name: str, resources: Iterable[Resource]) -> None:
        self.probers[name].probe(resources, set(HUNG_HOMES.gather(NodeContext.of(self.survey, name))))

    def _plan(self, name: str, stages: Sequence[Stage]) -> Plan:
        declared = [(stage, each) for stage in stages for step in stage.steps for each in self._resources(name, step)]
        with self.progress.task(name, "probe"):
            self._probe(name, (resource for _, resource in declared))
        plan, written, given_up = Plan(), set[str](), set[str]()
        for stage, resource in declared:
            if resource.for_user in given_up:
                continue
            try:
                direct = self._difference(name, resource)
            except NodeError as error:
                plan.refusals[error.finding(name)] = resource
                given_up |= {resource.for_user} if resource.for_user else set()
                continue
            if difference := direct or resource.follows(written):
                follows = not direct or resource.derived
                plan.pending.append(Pending(stage.name, resource, difference.what, follows))
                written.add(resource.writes() or "")
        return plan

    def _reason_to_wait(self, node: Remote, stage: str, resource: Resource, what: str) -> NodeError | None:
        if self.interrupt_jobs:
            return None
        return waiting.reason_to_wait(node, resource.in_use_by, f"the stage {stage}", what)

    def _change(self, prober: Prober, stage: Stage, difference: Difference, ahead: list[Resource]) -> None:
        """Back up and apply the first resource of `ahead`. Then probe all of them, and confirm that the change held."""
        resource = ahead[0]
        # Jobs may have begun since preflight.
        if error := self._reason_to_wait(prober.node, stage.name, resource, difference.what):
            raise error
        try:
            if not isinstance(resource, Deferred | Blocked):
                self.backups.save(prober.node, stage.name, resource, difference)
            prober.apply(resource)
            prober.probe(ahead)
            if remaining := prober.compare(resource):
                raise NodeError("the change did not hold", f"still to do: {remaining.what}")
        except NodeError as error:
            if error.id in ("unreachable", "stage-missing", "reboot-required"):
                raise
            failure = explain_disk_fault(prober.node, error, filter(None, [resource.writes(), *resource.space()]))
            raise replace(failure, cause=f"could not {difference.what}: {failure.cause}") from None
