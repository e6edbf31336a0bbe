"""The stage containers alone: pyinfra INVENTORY deploys/containers.py"""

from cluster_setup.deploy import provision

provision("containers")
