"""Have an active firewalld or ufw trust the addresses of the cluster's nodes.

It never switches a firewall on or off. This stage relies on those before it, which docs/reference/stages.md lists.

Settings: `address`.

    pyinfra inventory.py deploys/firewall.py
"""

from cluster_setup.deploy import provision

provision("firewall")
