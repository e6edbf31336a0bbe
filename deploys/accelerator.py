"""The stage accelerator alone: pyinfra INVENTORY deploys/accelerator.py"""

from cluster_setup.deploy import provision

provision("accelerator")
