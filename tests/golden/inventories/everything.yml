# The settings that no example inventory has.
hosts:
  - {name: n1, ssh_hostname: 192.0.2.11}
  - {name: n2, ssh_hostname: 192.0.2.12}
users:
  trainer: {uid: 2000, ssh_keys: [ssh-ed25519 AAAAlaptop]}
root_login: password
root_password_hash: $6$salt$hash
shares:
  /home: {}
mpi_prefix: /opt/openmpi
rdma: false
health_check: true
slurm_source: https://example.org/slurm-24.11.5.tar.bz2
slurm_source_sha256: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
accounting: true
conda_envs:
  train: {packages: [python], variables: {OMP_NUM_THREADS: 2}}
container_runtime: apptainer
container_images:
  base: docker://example.org/base:1
