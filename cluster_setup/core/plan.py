"""What a node needs in order to match the inventory."""

from collections.abc import Collection
from dataclasses import dataclass, field

from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.results import Finding


@dataclass
class Pending:
    """One change that a node needs."""

    stage: str
    resource: Resource
    what: str
    follows: bool = False
    """Whether it is needed only because of another pending change, here or on another node."""
    diff: str = ""


@dataclass
class Plan:
    """The changes that one node needs, and the resources that cannot be examined or changed there."""

    pending: list[Pending] = field(default_factory=list)
    refusals: dict[Finding, Resource] = field(default_factory=dict)
    """Each finding that prevents a change, with the resource that it concerns."""

    def without(self, users: Collection[str]) -> "Plan":
        """Return the plan without these users' files, and without failed probes, which may have hung on those files."""
        stuck = {finding for finding in self.refusals if users and finding.id == "probe-failed"}
        return Plan(
            [each for each in self.pending if each.resource.probe().user not in users],
            {key: each for key, each in self.refusals.items() if each.probe().user not in users and key not in stuck},
        )
