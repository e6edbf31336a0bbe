"""What the features that use MUNGE tell it."""

from cluster_setup.core.hooks import Hook
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.results import Finding
from cluster_setup.core.survey import Survey

USED_BY: Hook[Cluster, str] = Hook()
"""The names of the features that need MUNGE on this cluster. Without any, it is left out."""
KEY_OBSTACLES: Hook[Survey, Finding] = Hook()
"""Reasons why the nodes must not be given the head's key."""


def uses_munge(cluster: Cluster) -> bool:
    return any(USED_BY.gather(cluster))
