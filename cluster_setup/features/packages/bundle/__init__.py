"""System packages with their dependencies, for nodes whose system need not be this machine's."""

from cluster_setup.core.bundle.order import BundleContext, Collector
from cluster_setup.features.packages.bundle.state import question

__all__ = ["COLLECTOR", "collect", "question"]


def collect(order: BundleContext) -> None:
    from cluster_setup.features.packages.bundle.collector import (
        collect,  # It needs the extra `bundle`; a survey does not.
    )

    collect(order)


COLLECTOR = Collector(collect, "packages")
