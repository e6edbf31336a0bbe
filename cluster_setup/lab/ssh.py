"""The lab's login key, and reaching nodes with it."""

from collections.abc import Iterable

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import Shell, words
from cluster_setup.lab import network
from cluster_setup.lab.daemons import BOOT_ID
from cluster_setup.lab.host import run
from cluster_setup.lab.plan import LOGIN, Site

TOOLS = {"ssh": "openssh-client", "ssh-keygen": "openssh-client"}


def make_key(site: Site) -> str:
    """Make the lab's key pair and return the public half."""
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", site.label("login"), "-f", site.key)
    return site.key.with_suffix(".pub").read_text()


def trust(site: Site, address: str, host_keys: Iterable[str]) -> None:
    """Add a node's host keys to the lab's known_hosts."""
    with site.known_hosts.open("a") as file:
        file.writelines(f"{address} {key}\n" for key in host_keys)


def login(site: Site, address: str, command: Shell, terminal: bool = False) -> list[str]:
    """Return the command line that runs `command` as the login user, with none of this machine's SSH settings."""
    options = {
        "BatchMode": "yes",
        "ConnectTimeout": 20,
        "IdentitiesOnly": "yes",
        "IdentityAgent": "none",
        "LogLevel": "ERROR",
        "RequestTTY": "yes" if terminal else "no",
        "ServerAliveInterval": 15,
        "UserKnownHostsFile": site.known_hosts,
    }
    flags = [f"-o{name}={value}" for name, value in options.items()]
    return [*network.inside(site), "ssh", "-F", "none", "-i", str(site.key), *flags, f"{LOGIN}@{address}", command]


def boot_id(site: Site, address: str) -> str | None:
    """Return the ID of the node's current boot, or None until it lets the login user in."""
    try:
        return run(*login(site, address, words("cat", BOOT_ID))).strip()
    except ClusterSetupError:
        return None
