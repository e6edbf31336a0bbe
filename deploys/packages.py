"""Install the system packages of every stage, and your own, in one transaction.

It adds your repositories first. The other stages' settings decide which packages they need. This stage relies on those
before it, which docs/reference/stages.md lists.

Settings: `packages`, `repositories`, `package_lock_timeout`, `slurm_packages`, `nvidia_packages`, `container_packages`.
Downloads follow `proxy`, `no_proxy`, `ca_bundle` and `bundle`.

    pyinfra inventory.py deploys/packages.py
"""

from cluster_setup.deploy import provision

provision("packages")
