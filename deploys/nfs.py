"""The stage nfs alone: pyinfra INVENTORY deploys/nfs.py"""

from cluster_setup.deploy import provision

provision("nfs")
