"""A site's own Open MPI."""

from cluster_setup.core.inventory.values import Model, NodePath


class MpiSettings(Model):
    mpi_prefix: NodePath | None = None
    """Where the nodes have an Open MPI of yours. It is used, and no other is installed."""
