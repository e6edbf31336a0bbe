"""The stage mpi alone: pyinfra INVENTORY deploys/mpi.py"""

from cluster_setup.deploy import provision

provision("mpi")
