"""What the SCOW portal needs to be told."""

from cluster_setup.inventory.values import ControllerFile, Model


class Scow(Model):
    public_key: ControllerFile
    """A controller file with the public half of the portal host's RSA key."""
