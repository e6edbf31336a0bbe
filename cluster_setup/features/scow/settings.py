"""The setting `scow`, which describes the portal."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.markers import FREE_TEXT, NAMES_HOST
from cluster_setup.core.inventory.values import ControllerFile, HostName, Line, Model


def _rsa_key(path: Path) -> str:
    """Return the RSA public key in the file, without its comment."""
    # The message shows nothing of the file, which may be the private half.
    text = path.read_text("utf-8-sig", "replace").strip()
    if match := re.fullmatch(r"ssh-rsa[ \t]+(AAAAB3NzaC1yc2E[A-Za-z0-9+/]{100,}={0,2})([ \t].*)?", text):
        return f"ssh-rsa {match[1]}"
    raise ValueError(f"{path} is not one RSA public key, as in id_rsa.pub; SCOW uses no other kind")


def _holds_rsa_key(path: Path) -> Path:
    _rsa_key(path)
    return path


class Scow(Model, title="Portal"):
    """The value of `scow`."""

    public_key: Annotated[ControllerFile, AfterValidator(_holds_rsa_key)]
    """A controller file with the public half of the portal host's RSA key."""
    address: Annotated[HostName, NAMES_HOST] | None = None
    """The name or address by which the portal reaches the head. Unset: the head's on the cluster network."""
    display_name: Annotated[Line, FREE_TEXT] | None = None
    """What the portal calls the cluster. Unset: its name in Slurm."""

    @property
    def key_line(self) -> str:
        """The portal's line for authorized_keys, without the key's own comment, which could pass for a node's."""
        return f"{_rsa_key(self.public_key)} scow-portal"


class ScowSettings(Model):
    scow: Scow | None = None
    """Make the cluster ready for the SCOW portal. It implies `accounting`."""


def uses_scow(cluster: Cluster) -> bool:
    return bool(cluster.settings[ScowSettings].scow)
