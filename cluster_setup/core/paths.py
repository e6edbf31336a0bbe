"""Paths on the nodes that belong to no one feature."""

BACKUPS = "/var/lib/cluster-setup/backups"
ENV_SH = "/etc/cluster-setup/env.sh"
HOSTFILE = "/etc/cluster-setup/hostfile"
STATE = "/var/lib/cluster-setup"
"""Jobs' programs go here, since /tmp may be mounted noexec."""
USERS = "/etc/cluster-setup/users"
"""Those who have been given the key mesh."""
