"""The vendors' installers at URLs, for a bundle."""

from cluster_setup.core.bundle.order import BundleContext, Collector
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings


def _collect(order: BundleContext) -> None:
    for name, machine in order.machines.items():
        for file in order.cluster.by_name[name].settings[AcceleratorNodeSettings].accelerator_files:
            if file.kind.architecture in ("", machine.architecture):
                order.download(file.source, file.sha256)


COLLECTOR = Collector(_collect)
