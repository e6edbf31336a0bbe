"""Every stage, then the smoke job: pyinfra INVENTORY deploys/all.py"""

from cluster_setup.deploy import provision, smoke

provision()
smoke()
