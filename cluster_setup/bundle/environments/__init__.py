"""Conda and its environments, for each kind of node."""

from cluster_setup.bundle.order import Order


def collect(order: Order) -> None:
    raise NotImplementedError
