"""Set up a container runtime, and put the inventory's images on every node.

It does nothing unless the inventory asks for containers. This stage relies on those before it, which
docs/reference/stages.md lists.

Settings: `container_runtime`, `container_packages`, `container_images`. Apptainer comes from conda-forge, so the
settings of conda.py apply to it. Downloads follow `proxy`, `no_proxy`, `ca_bundle` and `bundle`.

    pyinfra inventory.py deploys/containers.py
"""

from cluster_setup.deploy import provision

provision("containers")
