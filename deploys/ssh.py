"""The stage ssh alone: pyinfra INVENTORY deploys/ssh.py"""

from cluster_setup.deploy import provision

provision("ssh")
