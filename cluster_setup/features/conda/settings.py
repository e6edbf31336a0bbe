"""Where conda comes from and lives, and its environments."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.markers import FILE_PATH
from cluster_setup.core.inventory.values import (
    Argument,
    ControllerPath,
    Line,
    Model,
    Name,
    NodePath,
    Sha256,
    Url,
    file_or_url,
    matching,
)
from cluster_setup.core.names import suggestion
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.conda.environment import CondaEnv
from cluster_setup.features.conda.hooks import TOOL_ENVIRONMENTS

PINNED_MINICONDA = "miniconda"


class CondaSettings(Model):
    conda_prefix: NodePath = "/opt/miniconda3"
    """Where conda lives. Environments go in `<prefix>/envs/<name>`."""
    conda_envs: dict[Name, CondaEnv] = Field(default={})
    """Environments, as `{name: environment}`."""
    conda_channels: Annotated[tuple[Argument, ...], Field(min_length=1)] = ("conda-forge",)
    """The only channels used, as names or URLs."""
    conda_mirror: Url | None = None
    """The URL under which named channels are found."""
    conda_accept_terms: bool = False
    """Accept the terms of service of channels that have them."""
    conda_cuda: Annotated[str, matching(r"(?a)\d\d?\.\d+", "a version of CUDA, such as 12.8")] | None = None
    """The CUDA that conda solves for from now on. Unset: the newest that all compute nodes' NVIDIA drivers support."""
    lock_file: ControllerPath | None = None
    """A controller file that pins the environments' packages. `provision` writes it, and then builds from it."""
    pip_index: Url | None = None
    """The index from which pip installs."""

    @property
    def has_existing(self) -> bool:
        """Whether an environment is marked `existing`. The conda that holds it is then not ours to change."""
        return any(env.existing for env in self.conda_envs.values())

    def envs_on(self, node: str) -> dict[str, CondaEnv]:
        """Return the inventory's environments that this node is to have."""
        return {name: env for name, env in self.conda_envs.items() if env.is_on(node)}


class CondaNodeSettings(Model):
    conda_installer: Annotated[Line, FILE_PATH] | None = PINNED_MINICONDA
    """A controller path or a URL of a Miniconda-format installer. `miniconda`: the pinned release. `None`: no conda."""
    conda_installer_sha256: Sha256 | None = None
    """The checksum that your own installer must have."""

    @field_validator("conda_installer")
    @classmethod
    def _locate_installer(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is None:
            return None
        return PINNED_MINICONDA if source.lower() == PINNED_MINICONDA else file_or_url(source, info)


def conflicts(cluster: Cluster) -> Iterator[str]:
    envs = cluster.settings[CondaSettings].conda_envs
    without_conda = (node.name for node in cluster.nodes if node.settings[CondaNodeSettings].conda_installer is None)
    if any(map(cluster.settings[CondaSettings].envs_on, without_conda)):
        yield "conda_envs: environments need conda, but conda_installer is None"
    for name, env in envs.items():
        for node in [node for node in env.nodes if node not in cluster.by_name][:1]:
            yield f"conda_envs.{name}.nodes: {node} is not one of the hosts{suggestion(node, cluster.by_name)}"
        if env.nodes and cluster.share_of(cluster.settings[CondaSettings].conda_prefix):
            yield f"conda_envs.{name}.nodes: conda_prefix is on a share, so all nodes have every environment"
        for folder in (step.editable for step in env.steps if step.editable):
            if len(cluster.nodes) > 1 and not cluster.share_of(folder):
                yield f"conda_envs.{name}.steps: {folder} is to be editable, so it must be on a share"


def environments_of(cluster: Cluster) -> dict[str, CondaEnv]:
    """Return the environments that other features need, and the inventory's."""
    return cluster.once(_environments)


def _environments(cluster: Cluster) -> dict[str, CondaEnv]:
    tools = {tool.name: tool.env for tool in TOOL_ENVIRONMENTS.gather(cluster)}
    return tools | cluster.settings[CondaSettings].conda_envs


def has_own_conda(context: NodeContext) -> bool:
    """Return whether conda is installed through this node. If the prefix is on a share, only the head does that."""
    return bool(context.node.settings[CondaNodeSettings].conda_installer) and (
        context.is_head or not context.cluster.share_of(context.settings[CondaSettings].conda_prefix)
    )
