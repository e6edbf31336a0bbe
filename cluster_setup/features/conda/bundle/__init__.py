"""Bundles conda and its environments for each platform. This machine needs no conda, and may be of any platform."""

from cluster_setup.core.bundle.context import BundleContext, Collector


def collect(context: BundleContext) -> None:
    from cluster_setup.features.conda.bundle import collector  # It needs the extra `bundle`, which may be absent.

    collector.collect(context)


COLLECTOR = Collector(collect, "conda")
