"""What other features ask of conda."""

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
    """Whether a surveyed machine has the program of its own."""


TOOL_ENVIRONMENTS: Hook[Cluster, ToolEnvironment] = Hook()
