"""Conda and its environments, for each kind of node. This machine needs no conda, and may be of any kind."""

from cluster_setup.core.bundle.order import BundleContext, Collector


def collect(order: BundleContext) -> None:
    from cluster_setup.features.conda.bundle.collector import (
        collect,  # It needs the extra `bundle`, which may be absent.
    )

    collect(order)


COLLECTOR = Collector(collect, "conda")
