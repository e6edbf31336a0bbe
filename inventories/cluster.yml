# A head and four workers that train with PyTorch. Put in your own addresses.
# Every top-level key but `hosts` is a setting; docs/settings.md lists them.

hosts:
  # The first host is the head.
  - name: head
    ssh_hostname: 192.0.2.10
  # A range. Hosts listed by address are called node-192-0-2-11 and so on inside the cluster.
  - 192.0.2.[11-14]

# A login with sudo. With no ssh_key, the SSH agent and the usual keys in ~/.ssh are tried.
ssh_user: admin
ssh_port: 22

# Jobs run as the first user.
users:
  trainer:
    uid: 2000

# The head exports this directory, and the others mount it.
shared_dir: /srv/share

conda_envs:
  train:
    packages:
      - python=3.11
      - pytorch-cpu
      - numpy
