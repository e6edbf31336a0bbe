"""Raise the limits on locked memory and open files for root and the job users.

It also keeps systemd from deleting a job's shared memory when its user logs out. This stage relies on those before it,
which docs/reference/stages.md lists.

Settings: `users`, `user_groups`.

    pyinfra inventory.py deploys/limits.py
"""

from cluster_setup.deploy import provision

provision("limits")
