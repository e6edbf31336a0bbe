"""Run the smoke job, which trains a small model across the nodes to prove that the cluster works.

It sets nothing up, so provision the cluster first.

Settings: `users`, `conda_envs`, `slurm`, `slurm_partitions`, `conda_prefix`, `shared_dir`, `shares`, `mpi_prefix`,
`head`, `head_computes`.

    pyinfra inventory.py deploys/smoke.py
"""

from cluster_setup.deploy import smoke

smoke()
