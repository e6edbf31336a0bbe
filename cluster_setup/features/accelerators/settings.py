"""Which accelerators the nodes have, and their software."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.values import ANY_CASE, NOT_BOOLEAN, ONE_OR_MORE, Model, Network, PackageName
from cluster_setup.features.accelerators.vendor_files import VendorFiles


class AcceleratorSettings(Model):
    ascend_network: Network | None = None
    """A network from which Ascend devices get their addresses. Unset: they keep those that they have."""
    ascend_start: Annotated[Literal["table", "chief"], ANY_CASE] = "table"
    """How Ascend ranks meet: by `RANK_TABLE_FILE` if the job has all devices, or always by the `CM_*` variables."""
    hccl_connect_timeout: Annotated[int, Field(ge=120, le=7200)] = 600
    """Seconds that HCCL waits for all ranks to connect."""


class AcceleratorNodeSettings(Model):
    accelerator: Annotated[Literal["auto", "cpu", "nvidia", "dcu", "ascend"], ANY_CASE] = "auto"
    """The kind that it has. `auto`: by its PCI IDs, device files and tools. `cpu`: leave any devices alone."""
    accelerator_count: Annotated[int, Field(ge=1, le=256), NOT_BOOLEAN] | None = None
    """How many devices it must have. Unset: no fewer than its PCI bus shows, or than it had at the last run."""
    accelerator_files: VendorFiles = ()
    """Vendors' installers, in any order; an entry may be just its `source`. Unset: what is installed is used."""
    nvidia_packages: Annotated[tuple[PackageName, ...], ONE_OR_MORE] = ()
    """The NVIDIA driver's system packages, with Fabric Manager's where there are NVSwitches. They are then held."""

    @property
    def expects_devices(self) -> bool:
        """Whether the inventory has accelerator software for the node, but leaves the kind to be detected."""
        return self.accelerator == "auto" and bool(self.accelerator_files or self.nvidia_packages)


def conflicts(cluster: Cluster) -> Iterator[str]:
    settings = [node.settings[AcceleratorNodeSettings] for node in cluster.nodes]
    kinds = {each.accelerator for each in settings} - {"cpu"}
    for file in (file for each in settings if kinds and "auto" not in kinds for file in each.accelerator_files):
        if file.kind.accelerator not in kinds:
            yield f"accelerator_files: {file.name} is for {file.kind.accelerator}, which is no node's accelerator"
