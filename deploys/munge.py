"""The stage munge alone: pyinfra INVENTORY deploys/munge.py"""

from cluster_setup.deploy import provision

provision("munge")
