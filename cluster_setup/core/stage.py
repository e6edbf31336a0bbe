"""The shape of a stage: pure functions from the inventory and the survey to resources."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from cluster_setup.core.distros import Distro
from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.inventory.settings import VIA_CONTROLLER, Settings
from cluster_setup.core.remote import Script
from cluster_setup.core.resources.downloads import Network
from cluster_setup.core.resources.file import text_of
from cluster_setup.core.resources.resource import NOTHING, Requirement, Resource
from cluster_setup.core.resources.running_work import losing_their_node
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import Shell, lines, sh
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.features.accelerators.vendors import Accelerator, Site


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
        certificates = _certificates(settings.ca_bundle)
        proxy = self.survey.tunnel if settings.proxy == VIA_CONTROLLER else settings.proxy
        return Network(proxy, settings.no_proxy, certificates, self.distro.certificates, self.cluster.bundle)

    @property
    def accelerator(self) -> Accelerator:
        return self.facts.stack.accelerator

    @property
    def site(self) -> Site:
        facts = self.facts
        return Site(
            facts.stack,
            self.settings,
            self.node.settings,
            self.distro,
            self.network,
            facts.architecture,
            facts.container,
            self.sources_ready,
        )

    @property
    def repositories(self) -> dict[str, Repository]:
        return self.cluster.repositories(self.node)

    @property
    def sources_ready(self) -> Shell:
        """A shell test of whether those have been added, as they are now."""
        manager, test = self.distro.manager, sh("true")
        for name, repository in self.repositories.items():
            if repository.package:
                added = sh('[ "$({installed})" ]', installed=manager.installed([repository.package]))
            else:
                path, content = manager.repository(name, repository, key_path(name))
                added = sh("printf %s {text} | cmp -s - {path}", text=text_of(*content), path=path)
            test = sh("{test} && {added}", test=test, added=added)
        return test

    def reachable(self, urls: Iterable[str], fix: str) -> tuple[Requirement, ...]:
        """For those that the node will download. Not one with a password, which would show in its process list."""
        return tuple(
            Requirement(
                "no-package-source",
                Script(lines(self.network.preamble, self.distro.manager.reach(url)), timeout=90),
                f"{url} cannot be downloaded",
                fix,
            )
            for url in urls
            if url.startswith(("http://", "https://")) and not urlsplit(url).username and not self.cluster.bundle
        )

    def home(self, user: str) -> str:
        if user in self.facts.accounts:
            return self.facts.accounts[user].home
        return self.settings.users[user].home or f"/home/{user}"

    def share_of(self, path: str) -> str | None:
        return next((share for share in self.cluster.shares if PurePosixPath(path).is_relative_to(share)), None)


def head_outside_limit(survey: Survey, but: str) -> Finding:
    head = survey.cluster.head.name
    cause = f"the head is outside --limit, but {but}"
    return Finding(id="head-not-provisioned", nodes=(head,), cause=cause, fix=f"Add {head} to --limit.")


def jobs_on_dropped_nodes(survey: Survey) -> Shell:
    """List Slurm's jobs on nodes that have left the inventory. They still need the others' names, keys and shares."""
    is_ours = survey.head.slurm_conf == "ours"
    return losing_their_node(node.label for node in survey.cluster.nodes) if is_ours else NOTHING


def key_path(repository: str) -> str:
    return f"/etc/cluster-setup/keys/{repository}.asc"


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
    """The system packages that the node needs for it."""
    remarks: Callable[[Survey], Iterable[Finding | str]] = lambda survey: ()
    """Findings, of which an error stops the run in preflight, and notes."""
    resurvey: bool = False
    """Whether its changes alter answers to the survey."""
