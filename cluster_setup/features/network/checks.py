"""The checks of the network."""

from cluster_setup.core.diagnosis.check import Diagnosis
from cluster_setup.features.network import check_speed, check_traffic

DIAGNOSIS = Diagnosis((check_traffic.PORTS, check_traffic.PACKETS, check_speed.CHECK))
