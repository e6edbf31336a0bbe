"""The hook by which other features ask for a conda environment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cluster_setup.core.hooks import Hook
from cluster_setup.core.inventory import Cluster
from cluster_setup.features.conda.environment import CondaEnv

if TYPE_CHECKING:
    from cluster_setup.core.bundle.machine import Machine


@dataclass(frozen=True)
class ToolEnvironment:
    """An environment that brings a program which a feature needs. That feature's stage builds and copies it."""

    name: str
    env: CondaEnv
    is_present: Callable[["Machine"], bool]
    """Whether a surveyed machine has the program already."""


TOOL_ENVIRONMENTS: Hook[Cluster, ToolEnvironment] = Hook()
