"""The stage slurm alone: pyinfra INVENTORY deploys/slurm.py"""

from cluster_setup.deploy import provision

provision("slurm")
