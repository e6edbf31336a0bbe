"""Make every node's name resolve to its cluster address, in /etc/hosts on all nodes.

A node keeps its host name, unless that is generic or a duplicate, or the inventory says to rename it. This stage relies
on those before it, which docs/reference/stages.md lists.

Settings: `address`, `rename_hosts`.

    pyinfra inventory.py deploys/hosts.py
"""

from cluster_setup.deploy import provision

provision("hosts")
