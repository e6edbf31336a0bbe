"""The shape of a stage: pure functions from the inventory and the survey to resources."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from cluster_setup.core.distros import Distro
from cluster_setup.core.hooks import Contribution, Hook
from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.inventory.settings import VIA_CONTROLLER, Settings
from cluster_setup.core.plan import Plan
from cluster_setup.core.remote import Fleet, NodeError, Script
from cluster_setup.core.resources.downloads import Network
from cluster_setup.core.resources.resource import Requirement, Resource
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import Shell, lines
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.core.urls import is_web_url


@dataclass(frozen=True)
class NodeContext:
    """One node's facts and settings, with access to the other nodes'."""

    survey: Survey
    node: Node

    @classmethod
    def of(cls, survey: Survey, name: str) -> "NodeContext":
        return cls(survey, survey.cluster.by_name[name])

    @property
    def cluster(self) -> Cluster:
        return self.survey.cluster

    @property
    def settings(self) -> Settings:
        return self.cluster.settings

    @property
    def contributions(self) -> tuple[Contribution, ...]:
        return self.cluster.contributions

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
        """The proxy, certificates and bundle with which the node downloads."""
        settings = self.settings
        certificates = _certificates(settings.ca_bundle)
        proxy = self.survey.tunnel if settings.proxy == VIA_CONTROLLER else settings.proxy
        return Network(proxy, settings.no_proxy, certificates, self.distro.certificates, self.cluster.bundle)

    def reachable(self, urls: Iterable[str], fix: str) -> tuple[Requirement, ...]:
        """Return requirements that the node can download these URLs.

        A URL with a login is not tried, since its password would show in the node's process list.
        """
        return tuple(
            Requirement(
                Script(lines(self.network.preamble, self.distro.manager.reach(url)), timeout=90),
                NodeError(f"{url} cannot be downloaded", fix=fix, id="no-package-source"),
            )
            for url in urls
            if is_web_url(url) and not urlsplit(url).username and not self.cluster.bundle
        )


Step = Callable[[NodeContext], Iterable[Resource]]


@dataclass(frozen=True)
class Stage:
    """One named part of provisioning, as --only and --skip select it."""

    name: str
    steps: tuple[Step, ...]
    """All nodes finish a step before any begins the next."""
    packages: Callable[[NodeContext], Iterable[str]] = lambda context: ()
    """Yields the system packages that the node needs for this stage."""
    preflight: Callable[[Survey], Iterable[Finding | str]] = lambda survey: ()
    """Yields findings and notes before any change. An error among them stops the run."""
    inquiry: Callable[[Survey, Fleet, Mapping[str, Plan], bool], Iterable[Finding]] = lambda *_: ()
    """Yields the findings of preflight that take further round trips, given the plans and whether a job will follow.

    A run with nothing to do leaves it out.
    """
    resurvey: bool = False
    """Whether its changes alter answers to the survey."""
    refusals: tuple[str, ...] = ()
    """The ids of the findings by which it refuses a change. `verify` counts them as drift of this stage."""
    limitations: Callable[[Survey], Iterable[str]] = lambda survey: ()
    """Yields a note for each thing that the nodes' software cannot do. Only once it is installed can it be asked."""


def head_outside_limit(survey: Survey, but: str) -> Finding:
    """Return the finding that the head must be provisioned too. `but` is the clause that says why."""
    head = survey.cluster.head.name
    cause = f"the head is outside --limit, but {but}"
    return Finding(id="head-not-provisioned", nodes=(head,), cause=cause, fix=f"Add {head} to --limit.")


HUNG_HOMES: Hook[NodeContext, str] = Hook()
"""The users whose home did not answer the survey. Their files are not probed, since that would only time out."""


WORK_ON_DROPPED_NODES: Hook[Survey, Shell] = Hook()
"""Scripts for the head that list the jobs on nodes which have left the inventory."""


def jobs_on_dropped_nodes(survey: Survey) -> Shell:
    """Return a script for the head that lists the jobs on nodes which have left the inventory.

    Those jobs still need the other nodes' names, keys and shares.
    """
    return lines(*WORK_ON_DROPPED_NODES.gather(survey))


@cache
def _certificates(path: Path | None) -> str:
    return path.read_text("ascii", "ignore") if path else ""
