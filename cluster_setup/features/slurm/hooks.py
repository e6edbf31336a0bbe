"""The hooks by which other features ask something of Slurm."""

from cluster_setup.core.hooks import Hook
from cluster_setup.core.inventory import Cluster

ENFORCED_ACCOUNTING: Hook[Cluster, str] = Hook()
"""The names of the settings in use that need accounting, with associations and limits enforced."""
