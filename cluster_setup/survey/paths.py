"""Files on the nodes that stages write and that other parts read."""

ENV_SH = "/etc/cluster-setup/env.sh"
HOSTFILE = "/etc/cluster-setup/hostfile"
HOSTS = "/etc/hosts"
KNOWN_HOSTS = "/etc/ssh/ssh_known_hosts"
MUNGE_KEY = "/etc/munge/munge.key"
SLURM_CONF = "/etc/slurm/slurm.conf"
SSH_CONFIG = "/etc/ssh/ssh_config"
