"""A validated inventory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from cluster_setup.core.bundle.archive import Archive
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.inventory.settings import NodeSettings, Settings, Share, User
from cluster_setup.core.inventory.values import is_address
from cluster_setup.features.conda.settings import CondaEnv

APPTAINER_ENV = "cluster-setup-apptainer"


@dataclass(frozen=True)
class Node:
    name: str
    host: str
    """pyinfra's name for it, with any `@connector/`."""
    settings: NodeSettings

    @cached_property
    def label(self) -> str:
        """What the nodes call it. An address cannot serve as a host name."""
        return "node-" + self.name.replace(".", "-") if is_address(self.name) else self.name


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[Node, ...]
    settings: Settings
    files: Mapping[str, Path] = field(default_factory=dict, compare=False)
    """The controller's files and folders that the settings name, by their paths as written."""

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @property
    def head(self) -> Node:
        return self.by_name[self.settings.head] if self.settings.head else self.nodes[0]

    def computes(self, node: Node) -> bool:
        return self.settings.head_computes or node != self.head

    def repositories(self, node: Node) -> dict[str, Repository]:
        """The node's own, and those that the environments' steps need."""
        steps = (step for env in self.settings.conda_envs.values() for step in env.steps)
        return {name: each for step in steps for name, each in step.repositories.items()} | node.settings.repositories

    def with_users(self, names: Iterable[str]) -> "Cluster":
        users = self.settings.users | {name: User() for name in names if name not in self.settings.users}
        return replace(self, settings=self.settings.model_copy(update={"users": users}))

    @property
    def job_user(self) -> str:
        return next(iter(self.settings.users), "root")

    @property
    def logins(self) -> tuple[str, ...]:
        """The accounts that can log in from every node to every other."""
        return ("root", *self.settings.users)

    @cached_property
    def bundle(self) -> Archive | None:
        return Archive(self.settings.bundle) if self.settings.bundle else None

    @cached_property
    def environments(self) -> dict[str, CondaEnv]:
        """The inventory's, and ours if Apptainer may have to come from conda."""
        settings = self.settings
        has_conda = all(node.settings.conda_installer for node in self.nodes)
        if settings.container_runtime == "apptainer" and has_conda and not settings.container_packages:
            return {APPTAINER_ENV: CondaEnv(packages=("apptainer",))} | settings.conda_envs
        return settings.conda_envs

    @cached_property
    def shares(self) -> dict[str, Share]:
        """Every shared directory by its path, with `head` resolved to a node's name."""
        settings = self.settings
        main = Share(
            server=settings.nfs_server,
            export=settings.nfs_export,
            root_squash=settings.nfs_root_squash,
            options=settings.nfs_options,
        )
        return {
            settings.shared_dir: self._served(main, chosen="nfs_server" in settings.model_fields_set),
            **{
                path: self._served(share, "server" in share.model_fields_set) for path, share in settings.shares.items()
            },
        }

    def _served(self, share: Share, chosen: bool) -> Share:
        """A server written as `head` is the node of that name, if there is one. The default is always the head."""
        if share.server != "head" or (chosen and "head" in self.by_name):
            return share
        return share.model_copy(update={"server": self.head.name})
