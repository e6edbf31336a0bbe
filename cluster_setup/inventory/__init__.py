"""Python, YAML and @vagrant inventories, read into one validated model."""

from cluster_setup.inventory.cluster import Cluster, Node
from cluster_setup.inventory.load import InventorySource, load
from cluster_setup.inventory.validate import validate

__all__ = ["Cluster", "InventorySource", "Node", "load", "validate"]
