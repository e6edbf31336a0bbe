"""NVIDIA GPUs, Hygon DCUs and Ascend NPUs behind one interface."""

from cluster_setup.features.accelerators.accelerator import CPU, Accelerator, Site, Stack
from cluster_setup.features.accelerators.device import Device, Trouble
from cluster_setup.features.accelerators.vendors.ascend import ASCEND
from cluster_setup.features.accelerators.vendors.dcu import DCU
from cluster_setup.features.accelerators.vendors.nvidia import NVIDIA

ACCELERATORS = (ASCEND, DCU, NVIDIA)

__all__ = ["ACCELERATORS", "ASCEND", "CPU", "DCU", "NVIDIA", "Accelerator", "Device", "Site", "Stack", "Trouble"]
