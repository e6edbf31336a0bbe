"""The system's SSH files in which we keep a block."""

KNOWN_HOSTS = "/etc/ssh/ssh_known_hosts"
SSH_CONFIG = "/etc/ssh/ssh_config"
