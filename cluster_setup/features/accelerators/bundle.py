"""Adds the vendors' installers that are given as URLs to a bundle."""

from cluster_setup.core.bundle.context import BundleContext, Collector
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings


def _collect(context: BundleContext) -> None:
    for name, machine in context.machines.items():
        for file in context.cluster.by_name[name].settings[AcceleratorNodeSettings].accelerator_files:
            if file.kind.architecture in ("", machine.architecture):
                context.download(file.source, file.sha256)


COLLECTOR = Collector(_collect)
