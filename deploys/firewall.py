"""The stage firewall alone: pyinfra INVENTORY deploys/firewall.py"""

from cluster_setup.deploy import provision

provision("firewall")
