"""Write what jobs start with: Open MPI's hostfile, the rank wrapper and /etc/cluster-setup/env.sh.

Logins read env.sh, which points MPI, NCCL and gloo at the cluster network and at the chosen RDMA ports. This stage
relies on those before it, which docs/reference/stages.md lists.

Settings: `mpi_prefix`, `rdma`, `rdma_ports`, `hccl_connect_timeout`, `conda_prefix`, `conda_envs`, `users`,
`head_computes`.

    pyinfra inventory.py deploys/mpi.py
"""

from cluster_setup.deploy import provision

provision("mpi")
