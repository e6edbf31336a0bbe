"""Keep the nodes' clocks together with chrony, which the head serves even with no upstream server.

A worker whose clock is already synchronised keeps its own time daemon, unless the inventory names time servers. This
stage relies on those before it, which docs/reference/stages.md lists.

Settings: `time_servers`, `head`.

    pyinfra inventory.py deploys/time.py
"""

from cluster_setup.deploy import provision

provision("time")
