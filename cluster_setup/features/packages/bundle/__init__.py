"""Collects system packages and their dependencies for a bundle. The nodes' system need not be this machine's."""

from cluster_setup.core.bundle.context import BundleContext, Collector
from cluster_setup.features.packages.bundle.state import question

__all__ = ["COLLECTOR", "collect", "question"]


def collect(context: BundleContext) -> None:
    # Imported late: the collector needs the extra `bundle`, and `survey` must work without that.
    from cluster_setup.features.packages.bundle import collector

    collector.collect(context)


COLLECTOR = Collector(collect, "packages")
