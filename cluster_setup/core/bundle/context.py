"""The interface by which a feature adds its downloads to a bundle."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cluster_setup.core.bundle.archive import BundleWriter
from cluster_setup.core.bundle.machine import Machine
from cluster_setup.core.bundle.web import Downloader
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.resources.downloads import member_for
from cluster_setup.core.results import Finding
from cluster_setup.core.text import excerpt
from cluster_setup.core.urls import is_web_url


@dataclass(frozen=True)
class BundleContext:
    """What each collector is given: the cluster, its surveyed nodes, a downloader and the bundle being written."""

    cluster: Cluster
    machines: Mapping[str, Machine]
    """By node name."""
    web: Downloader
    packer: BundleWriter
    announce: Callable[[str], None]
    warn: Callable[[Finding], None]

    def download(self, source: str, checksum: str | None) -> None:
        """Add the file at a URL. A path on the controller is ignored, since `files.collect` adds all of those."""
        if is_web_url(source) and member_for(source) not in self.packer.members:
            self.announce(excerpt(f"download {source}"))
            self.packer.add(member_for(source), self.web.fetch(source, checksum))


@dataclass(frozen=True)
class Collector:
    """One feature's part in `bundle`."""

    collect: Callable[[BundleContext], None]
    title: str = "files"
    """The heading under which its progress is shown."""
    require: Callable[[Cluster], None] = lambda cluster: None
    """Raises UsageError if this machine lacks something that collecting needs."""
