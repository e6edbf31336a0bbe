"""Start MUNGE, by which Slurm authenticates its messages, with the head's key on every node.

This stage relies on those before it, which docs/reference/stages.md lists.

Settings: `slurm`, `head`.

    pyinfra inventory.py deploys/munge.py
"""

from cluster_setup.deploy import provision

provision("munge")
