"""Keeping the lock file in step with the environments that were built."""

from cluster_setup.actions.run import Run
from cluster_setup.inventory import Cluster


def check_lock_file(cluster: Cluster) -> None:
    """Raise UsageError if it cannot be used. No node is contacted."""


def update_lock_file(run: Run) -> None:
    """Pin each built environment that the file does not describe yet."""
