"""The checks of the accelerators."""

from cluster_setup.core.diagnosis.check import Diagnosis
from cluster_setup.features.accelerators import check_device_links, check_devices

DIAGNOSIS = Diagnosis((check_devices.CHECK, check_device_links.CHECK))
