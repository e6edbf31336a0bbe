"""The stage packages alone: pyinfra INVENTORY deploys/packages.py"""

from cluster_setup.deploy import provision

provision("packages")
