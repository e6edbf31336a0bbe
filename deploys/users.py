"""Create the job users and the accounts of Slurm and MUNGE, with the same UIDs on every node.

Settings: `users`, `user_groups`, `slurm`.

    pyinfra inventory.py deploys/users.py
"""

from cluster_setup.deploy import provision

provision("users")
