"""A practice cluster on this machine: bare nodes, as containers or VMs, on an isolated network."""

from cluster_setup.lab.lab import Lab

__all__ = ["Lab"]
