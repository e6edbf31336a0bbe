"""What each collector is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cluster_setup.core.bundle.archive import Packer
from cluster_setup.core.bundle.machine import Machine
from cluster_setup.core.bundle.web import Web
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.results import Finding


@dataclass(frozen=True)
class Order:
    cluster: Cluster
    machines: Mapping[str, Machine]
    """By node name."""
    web: Web
    packer: Packer
    announce: Callable[[str], None]
    warn: Callable[[Finding], None]
