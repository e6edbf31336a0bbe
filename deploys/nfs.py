"""Export the shared directories over NFS, to the cluster's nodes alone, and mount them.

This stage relies on those before it, which docs/reference/stages.md lists.

Settings: `shared_dir`, `nfs_server`, `nfs_export`, `nfs_root_squash`, `nfs_options`, `shares`, `users`.

    pyinfra inventory.py deploys/nfs.py
"""

from cluster_setup.deploy import provision

provision("nfs")
