"""What a node needs in order to match the inventory."""

from dataclasses import dataclass, field

from cluster_setup.resources.resource import Resource
from cluster_setup.results import Finding


@dataclass
class Pending:
    stage: str
    resource: Resource
    what: str
    follows: bool = False
    """Whether it is needed only because of another pending change, here or on another node."""
    diff: str = ""


@dataclass
class Plan:
    pending: list[Pending] = field(default_factory=list)
    refusals: list[Finding] = field(default_factory=list)
    """What stands in the way."""
