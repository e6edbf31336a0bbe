"""Where the time comes from."""

from cluster_setup.core.inventory.values import HostName, Model


class ClockSettings(Model):
    time_servers: tuple[HostName, ...] = ()
    """NTP servers for the head, beside those it has. When set, every node runs chrony."""
