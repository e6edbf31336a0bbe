"""One run over a cluster: survey it, see what differs, and change that."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from statistics import median_high

from cluster_setup.commands.driver import lock, waiting
from cluster_setup.commands.driver.backups import Backups
from cluster_setup.commands.driver.disk_faults import explained
from cluster_setup.commands.driver.prober import Prober
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.settings import VIA_CONTROLLER
from cluster_setup.core.plan import Pending, Plan
from cluster_setup.core.remote import Fleet, NodeError, Remote
from cluster_setup.core.remote.tunnel import Tunnel
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.resources.resource import Blocked, Deferred, Difference, Resource
from cluster_setup.core.results import Change, Finding, Report
from cluster_setup.core.stage import NodeContext, Stage, Step
from cluster_setup.core.survey import Survey
from cluster_setup.core.survey.facts import Facts
from cluster_setup.core.survey.questions import questions
from cluster_setup.core.survey.reading import parse
from cluster_setup.features.ssh.survey import SshFacts
from cluster_setup.features.users.settings import UserSettings
from cluster_setup.features.users.survey import with_group_members

# After a change, this many probes are repeated at once. All of them, after each change, would take quadratic time.
_LOOK_AHEAD = 12
_USUAL_SECONDS = 0.35


class Run:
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
        self.wanted = self.survey.targets
        self.failed: dict[str, NodeError] = {}
        """Nodes that take no further part."""
        self.interrupt_jobs = False
        """Whether a change may break running work."""
        self.waiting: set[str] = set()
        """The stages that are left out, because they would."""
        self._given_up: set[tuple[str, str | None]] = set()
        """Each node and user whose own files there are left alone, since one of them has failed."""
        self.probers = {name: Prober(fleet[name]) for name in cluster.by_name}

    @property
    def nodes(self) -> list[str]:
        """Those still taking part, the head first."""
        return [node.name for node, _ in self.survey.present if node.name not in self.failed]

    @property
    def has_head(self) -> bool:
        return self.cluster.head.name not in self.failed

    def offer_downloads(self) -> None:
        """Before connecting, for a run that may have nodes download through the controller."""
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
                return self._ask(connected(node))

        def add_members(head: Remote) -> None:
            self.cluster = with_group_members(self.cluster, connected(head), self.report.notes.append)
            self.survey = replace(self.survey, cluster=self.cluster)

        # The questions name the users, so whole groups cost a round trip first.
        if self.cluster.settings[UserSettings].user_groups:
            self.mark_failed(self.fleet.each([self.cluster.head.name], add_members)[1])
        facts, errors = self.fleet.each([name for name in self.cluster.by_name if name not in self.failed], ask)
        self.survey = replace(self.survey, facts=facts)
        self.fleet.names = {each.address: name for name, each in facts.items()}
        # By the median, or one stuck node would lengthen every wait.
        seconds = median_high([each.seconds for each in facts.values()] or [0])
        self.fleet.timeout_scale = max(1, min(8, round(seconds / _USUAL_SECONDS)))
        self.mark_failed(errors)

    def connect(self, exclusive: bool) -> list[str]:
        """Without the survey, which a bad run may have broken. Return the nodes that were reached."""
        reached, errors = self.fleet.each(self.cluster.by_name, lambda node: self._connect(node, exclusive))
        self.mark_failed(errors)
        return list(reached)

    def mark_failed(self, errors: dict[str, NodeError]) -> None:
        if errors:
            self.failed |= errors
            self.report.findings += [error.finding(name) for name, error in errors.items()]
            self.survey = replace(self.survey, targets=self.survey.targets.difference(errors))

    def preflight_findings(self, stages: Sequence[Stage]) -> Iterator[Finding]:
        """Yield the stages' findings, and take down their notes."""
        for remark in (remark for stage in stages for remark in stage.preflight(self.survey)):
            if isinstance(remark, str):
                self.report.notes.append(remark)
            else:
                yield remark

    def plans(self, stages: Sequence[Stage]) -> dict[str, Plan]:
        """Probe everything on every node: the second round trip."""
        plans, errors = self.fleet.each(self.nodes, lambda node: self._plan(node.name, stages))
        self.mark_failed(errors)
        return plans

    def hold_back(self, stages: Sequence[Stage], plans: dict[str, Plan]) -> list[Finding]:
        """Leave out, on all nodes, each stage that would break running work on any. Return the reasons.

        With `interrupt_jobs` none is left out, and the findings are warnings that name that work.
        Nodes outside the limit count too, in a stage that rewrites a list of nodes: the exports are such a list,
        and would bring them one half of a change to the shares.
        """
        lists = {each.stage for plan in plans.values() for each in plan.pending if each.resource.membership}

        def changes(name: str) -> Iterator[Pending]:
            yield from plans[name].pending
            context = NodeContext(self.survey, self.cluster.by_name[name])
            for stage in (stage for stage in stages if stage.name in lists and name not in self.wanted):
                for each in (each for step in stage.steps for each in step(context)):
                    if each.in_use_by and not each.membership and (difference := self.probers[name].compare(each)):
                        yield Pending(stage.name, each, difference.what)

        def ask(node: Remote) -> list[Finding]:
            found: list[Finding] = []
            for each in changes(node.name):
                if self.interrupt_jobs:
                    found += waiting.casualties(node, each.resource.in_use_by, each.what)
                elif error := self._obstacle(node, each.stage, each.resource, each.what):
                    self.waiting.add(each.stage)
                    found.append(error.finding(node.name))
            return found

        findings, errors = self.fleet.each(plans, ask)
        self.mark_failed(errors)
        return [finding for each in findings.values() for finding in each]

    def add_diffs(self, plans: dict[str, Plan]) -> None:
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
        def seal(node: Remote) -> None:
            try:
                self.backups.seal(node)
            except NodeError as error:
                raise explained(node, error, ()) from None

        silent = {name for name, error in self.failed.items() if error.id == "unreachable"}
        nodes = [name for name in self.backups.unsealed if name not in silent and (not only or name in only)]
        _, errors = self.fleet.each(nodes, seal)
        self.report.findings += [replace(error.finding(name), severity="warning") for name, error in errors.items()]

    def _connect(self, node: Remote, exclusive: bool, accept_new_key: bool = False) -> None:
        node.connect(accept_new_key)
        if exclusive and node.name == self.cluster.head.name:
            lock.hold(node)

    def _ask(self, node: Remote) -> Facts:
        model = self.cluster.by_name[node.name]
        return parse(self.cluster, model, self.probers[node.name].ask(questions(self.cluster, model)))

    def _apply_on(self, stage: Stage, step: Step, node: Remote) -> Facts | None:
        """Bring one node in line with one step. If its answers to the survey may have changed, return the new ones."""
        if stage.name in self.waiting:
            return None
        name = node.name
        prober, resources, changed = self.probers[name], self._resources(name, step), False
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
            except NodeError as error:
                if not resource.for_user or error.id == "unreachable":
                    raise
                self.report.findings.append(error.finding(name))
                self._given_up.add((name, resource.for_user))
        return self._ask(node) if changed and stage.resurvey else None

    def _resources(self, name: str, step: Step) -> list[Resource]:
        resources = step(NodeContext(self.survey, self.cluster.by_name[name]))
        return [resource for resource in resources if name in self.wanted or resource.membership]

    def _difference(self, name: str, resource: Resource) -> Difference | None:
        """Outside the limit, only what is there already is kept up to date."""
        difference = self.probers[name].compare(resource)
        return difference if difference and (name in self.wanted or difference.update) else None

    def _probe(self, name: str, resources: Iterable[Resource]) -> None:
        self.probers[name].probe(resources, self.survey.facts[name][SshFacts].hung_homes)

    def _plan(self, name: str, stages: Sequence[Stage]) -> Plan:
        declared = [(stage, each) for stage in stages for step in stage.steps for each in self._resources(name, step)]
        with self.progress.task(name, "probe"):
            self._probe(name, (resource for _, resource in declared))
        plan, written, given_up = Plan(), set[str](), set[str]()
        for stage, resource in declared:
            if resource.for_user in given_up:
                continue
            try:
                own = self._difference(name, resource)
            except NodeError as error:
                plan.refusals[error.finding(name)] = resource
                given_up |= {resource.for_user} if resource.for_user else set()
                continue
            if difference := own or resource.follows(written):
                follows = not own or resource.derived
                plan.pending.append(Pending(stage.name, resource, difference.what, follows))
                written.add(resource.writes() or "")
        return plan

    def _obstacle(self, node: Remote, stage: str, resource: Resource, what: str) -> NodeError | None:
        return None if self.interrupt_jobs else waiting.obstacle(node, resource.in_use_by, f"the stage {stage}", what)

    def _change(self, prober: Prober, stage: Stage, difference: Difference, ahead: list[Resource]) -> None:
        """Apply the first of those `ahead`."""
        resource = ahead[0]
        if error := self._obstacle(prober.node, stage.name, resource, difference.what):  # Begun since preflight.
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
            failure = explained(prober.node, error, filter(None, [resource.writes(), *resource.space()]))
            raise replace(failure, cause=f"could not {difference.what}: {failure.cause}") from None
