"""The stage scow alone: pyinfra INVENTORY deploys/scow.py"""

from cluster_setup.deploy import provision

provision("scow")
