"""The stage hosts alone: pyinfra INVENTORY deploys/hosts.py"""

from cluster_setup.deploy import provision

provision("hosts")
