"""Slurm's source tarball, for a bundle."""

from cluster_setup.core.bundle.context import BundleContext, Collector
from cluster_setup.features.slurm.settings import SlurmSettings


def _collect(context: BundleContext) -> None:
    settings = context.cluster.settings[SlurmSettings]
    context.download(settings.slurm_source or "", settings.slurm_source_sha256)


COLLECTOR = Collector(_collect)
