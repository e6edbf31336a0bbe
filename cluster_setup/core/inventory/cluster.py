"""A validated inventory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, TypeVar

from cluster_setup.core.bundle.archive import Archive
from cluster_setup.core.hooks import Contribution, Hook
from cluster_setup.core.inventory.settings import NodeSettings, Settings
from cluster_setup.core.inventory.values import is_address

if TYPE_CHECKING:
    from cluster_setup.core.feature import Feature

T = TypeVar("T")


@dataclass(frozen=True)
class Node:
    name: str
    host: str
    """pyinfra's name for it, with any `@connector/`."""
    settings: NodeSettings

    @cached_property
    def label(self) -> str:
        """The name by which the nodes know it. A node listed by address gets one, since an address is no host name."""
        return "node-" + self.name.replace(".", "-") if is_address(self.name) else self.name


@dataclass(frozen=True)
class ServiceAccount:
    """An account that a feature's daemons run as."""

    name: str
    id: int
    """The UID and GID of a new account. Choose one above useradd's range, or useradd would count on from it."""
    needed: bool
    """Whether this cluster runs those daemons. Its name is reserved either way."""
    same_everywhere: bool = False
    """Whether its numbers must agree between the nodes."""
    units: tuple[str, ...] = ()


FILE_CHECKS: "Hook[Cluster, Callable[[], None]]" = Hook()
"""Functions that raise UsageError if a file which the run will need cannot be used. No node has been contacted yet."""
JOB_USERS: "Hook[Cluster, str]" = Hook()
"""The names of the users who run jobs."""
SERVICE_ACCOUNTS: "Hook[Cluster, ServiceAccount]" = Hook()
SHARED_PATHS: "Hook[Cluster, tuple[str, bool]]" = Hook()
"""The directories that are the same on all nodes, each with whether we mount it."""


@dataclass(frozen=True)
class Cluster:
    """The nodes and settings of a validated inventory, with the features that it was read for."""

    nodes: tuple[Node, ...]
    settings: Settings
    features: tuple["Feature", ...] = field(repr=False)
    files: Mapping[str, Path] = field(default_factory=dict, compare=False)
    """The controller's files and folders that the settings name, by their paths as written."""
    _known: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @property
    def head(self) -> Node:
        return self.by_name[self.settings.head] if self.settings.head else self.nodes[0]

    def computes(self, node: Node) -> bool:
        """Return whether the node runs jobs."""
        return self.settings.head_computes or node != self.head

    @cached_property
    def job_users(self) -> tuple[str, ...]:
        return tuple(JOB_USERS.gather(self))

    @property
    def job_user(self) -> str:
        """The user as whom jobs run by default."""
        return next(iter(self.job_users), "root")

    @property
    def logins(self) -> tuple[str, ...]:
        """The accounts that can log in from every node to every other."""
        return ("root", *self.job_users)

    @cached_property
    def service_accounts(self) -> dict[str, ServiceAccount]:
        return {each.name: each for each in sorted(SERVICE_ACCOUNTS.gather(self), key=lambda each: each.id)}

    @cached_property
    def shared_paths(self) -> dict[str, bool]:
        """The directories that are the same on all nodes, each with whether we mount it."""
        return dict(SHARED_PATHS.gather(self))

    def share_of(self, path: str) -> str | None:
        """Return the shared directory that the path lies in, if any."""
        return next((share for share in self.shared_paths if PurePosixPath(path).is_relative_to(share)), None)

    @cached_property
    def bundle(self) -> Archive | None:
        return Archive(self.settings.bundle) if self.settings.bundle else None

    @cached_property
    def contributions(self) -> tuple[Contribution, ...]:
        return tuple(each for feature in self.features for each in feature.hooks)

    def with_settings(self, **values: object) -> "Cluster":
        """Return a copy with these settings replaced. They are not validated."""
        return replace(self, settings=self.settings.model_copy(update=values))

    def once(self, derive: Callable[["Cluster"], T]) -> T:
        """Return `derive(self)`, which is computed only the first time."""
        if derive not in self._known:
            self._known[derive] = derive(self)
        known: T = self._known[derive]
        return known
