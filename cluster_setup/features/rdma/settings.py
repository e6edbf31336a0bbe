"""Whether jobs use InfiniBand or RoCE, and which ports."""

from collections.abc import Iterator
from typing import Annotated

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.values import ONE_OR_MORE, Model, matching

RdmaPort = Annotated[str, matching(r"(?a)[A-Za-z][\w.-]*(:\d+)?", "a device, with its port if need be: mlx5_0:1")]


class RdmaSettings(Model):
    rdma: bool = True
    """`False` keeps jobs on sockets, even where the nodes have InfiniBand or RoCE."""


class RdmaNodeSettings(Model):
    rdma_ports: Annotated[tuple[RdmaPort, ...], ONE_OR_MORE] = ()
    """The InfiniBand or RoCE ports that jobs use, such as `mlx5_0:1`. `[]`: none. Unset: active ones."""


def conflicts(cluster: Cluster) -> Iterator[str]:
    names_ports = any(node.settings[RdmaNodeSettings].rdma_ports for node in cluster.nodes)
    if names_ports and not cluster.settings[RdmaSettings].rdma:
        yield "rdma_ports: these would not be used, since rdma is False"
