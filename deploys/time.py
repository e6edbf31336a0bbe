"""The stage time alone: pyinfra INVENTORY deploys/time.py"""

from cluster_setup.deploy import provision

provision("time")
