"""The smoke job alone: pyinfra INVENTORY deploys/smoke.py"""

from cluster_setup.deploy import smoke

smoke()
