"""System packages with their dependencies."""

from cluster_setup.bundle.order import Order
from cluster_setup.engine import Script


def question(manager: str) -> Script:
    """Reads what is installed on a node, and its package sources with their keys."""
    raise NotImplementedError


def collect(order: Order) -> None:
    raise NotImplementedError
