"""Python, YAML and @vagrant inventories, read into one validated model."""

from cluster_setup.core.inventory.cluster import Cluster, Node
from cluster_setup.core.inventory.load import InventorySource, load
from cluster_setup.core.inventory.validate import validate

__all__ = ["Cluster", "InventorySource", "Node", "load", "validate"]
