"""The stage users alone: pyinfra INVENTORY deploys/users.py"""

from cluster_setup.deploy import provision

provision("users")
