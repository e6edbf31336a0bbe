"""NVIDIA GPUs, Hygon DCUs and Ascend NPUs behind one interface."""

from cluster_setup.accelerators.accelerator import CPU, Accelerator, Site, Stack
from cluster_setup.accelerators.ascend import ASCEND
from cluster_setup.accelerators.dcu import DCU
from cluster_setup.accelerators.device import Device, Trouble
from cluster_setup.accelerators.nvidia import NVIDIA

ACCELERATORS = (ASCEND, DCU, NVIDIA)

__all__ = ["ACCELERATORS", "ASCEND", "CPU", "DCU", "NVIDIA", "Accelerator", "Device", "Site", "Stack", "Trouble"]
