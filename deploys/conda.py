"""The stage conda alone: pyinfra INVENTORY deploys/conda.py"""

from cluster_setup.deploy import provision

provision("conda")
