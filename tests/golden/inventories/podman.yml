# A cluster without Slurm or conda, whose jobs run in containers.
hosts:
  - {name: n1, ssh_hostname: 192.0.2.11}
  - {name: n2, ssh_hostname: 192.0.2.12}
users: [trainer]
slurm: false
conda_installer: null
nfs_server: null
container_runtime: podman
container_images:
  base: docker://example.org/base:1
