"""A file for each vendor, and the parts that only one of them needs."""

from cluster_setup.features.accelerators.vendors.ascend import ASCEND
from cluster_setup.features.accelerators.vendors.dcu import DCU
from cluster_setup.features.accelerators.vendors.nvidia import NVIDIA

ACCELERATORS = (ASCEND, DCU, NVIDIA)

__all__ = ["ACCELERATORS", "ASCEND", "DCU", "NVIDIA"]
