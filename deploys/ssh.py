"""Let root and the job users log in from any node to any other without a prompt.

Each gets a key on each node, and every node learns all public keys and host keys. This stage relies on those before it,
which docs/reference/stages.md lists.

Settings: `users`, `user_groups`, `root_login`, `root_password_hash`, `root_password_env`, `scow`.

    pyinfra inventory.py deploys/ssh.py
"""

from cluster_setup.deploy import provision

provision("ssh")
