"""Paths on the nodes that belong to no one feature."""

BACKUPS = "/var/lib/cluster-setup/backups"
ENV_SH = "/etc/cluster-setup/env.sh"
HOSTFILE = "/etc/cluster-setup/hostfile"
STATE = "/var/lib/cluster-setup"
"""Our directory of state. Jobs' programs go here too, since /tmp may be mounted noexec."""
USERS = "/etc/cluster-setup/users"
"""The file that lists the users who have been given keys to log in from node to node."""
