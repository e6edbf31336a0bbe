"""Whether nodes are renamed."""

from cluster_setup.core.inventory.values import Model


class HostsSettings(Model):
    rename_hosts: bool = False
    """Give every node its inventory name as host name. Otherwise only generic and duplicate names are replaced."""
