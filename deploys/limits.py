"""The stage limits alone: pyinfra INVENTORY deploys/limits.py"""

from cluster_setup.deploy import provision

provision("limits")
