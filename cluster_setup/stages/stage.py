"""The shape of a stage: pure functions from the inventory and the survey to resources."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from cluster_setup.distros import Distro
from cluster_setup.inventory import Cluster, Node
from cluster_setup.inventory.settings import Settings
from cluster_setup.resources.downloads import Network
from cluster_setup.resources.resource import Resource
from cluster_setup.results import Finding
from cluster_setup.survey import Facts, Survey


@dataclass(frozen=True)
class View:
    """The survey, from one node's place."""

    survey: Survey
    node: Node

    @property
    def cluster(self) -> Cluster:
        return self.survey.cluster

    @property
    def settings(self) -> Settings:
        return self.cluster.settings

    @property
    def facts(self) -> Facts:
        return self.survey.facts[self.node.name]

    @property
    def distro(self) -> Distro:
        return self.facts.distro

    @property
    def is_head(self) -> bool:
        return self.node == self.cluster.head

    @property
    def computes(self) -> bool:
        return self.cluster.computes(self.node)

    @property
    def network(self) -> Network:
        settings = self.settings
        return Network(settings.proxy, settings.no_proxy, _certificates(settings.ca_bundle), self.distro.certificates)

    def home(self, user: str) -> str:
        if user in self.facts.accounts:
            return self.facts.accounts[user].home
        return self.settings.users[user].home or f"/home/{user}"

    def share_of(self, path: str) -> str | None:
        return next((share for share in self.cluster.shares if PurePosixPath(path).is_relative_to(share)), None)


@cache
def _certificates(path: Path | None) -> str:
    return path.read_text("ascii", "ignore") if path else ""


Step = Callable[[View], Iterable[Resource]]


@dataclass(frozen=True)
class Stage:
    name: str
    steps: tuple[Step, ...]
    """All nodes finish a step before any begins the next."""
    packages: Callable[[View], Iterable[str]] = lambda view: ()
    """What the node needs installed, as keys of `Distro.packages`."""
    remarks: Callable[[Survey], Iterable[Finding | str]] = lambda survey: ()
    """Findings, of which an error stops the run in preflight, and notes."""
    resurvey: bool = False
    """Whether its changes alter answers to the survey."""
