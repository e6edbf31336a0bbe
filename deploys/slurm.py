"""Configure Slurm, and start slurmctld on the head and slurmd on the compute nodes.

If the inventory asks, it also sets up accounting and a health check, and builds Slurm from source. This stage relies on
those before it, which docs/reference/stages.md lists.

Settings: `slurm`, `slurm_partitions`, `slurm_extra`, `slurm_source`, `slurm_source_sha256`, `accounting`,
`health_check`, `scow`, `rdma`, `head`, `head_computes`. Downloads follow `proxy`, `no_proxy`, `ca_bundle` and `bundle`.

    pyinfra inventory.py deploys/slurm.py
"""

from cluster_setup.deploy import provision

provision("slurm")
