"""The lab's isolated network: a bridge in a namespace of its own, with no route to anywhere else."""

from pathlib import Path

from cluster_setup.lab.host import run
from cluster_setup.lab.plan import CONTROLLER_ADDRESS, PREFIX_LENGTH, Site

TOOLS = {"ip": "iproute2"}
BRIDGE = "br0"
NAMESPACES = Path("/run/netns")


def create(site: Site) -> None:
    _add_namespace(site.switch)
    _ip(site.switch, f"link add {BRIDGE} type bridge")
    # Unless it is given one, a bridge changes its MAC address as ports come and go.
    _ip(site.switch, f"link set {BRIDGE} address {mac_address(CONTROLLER_ADDRESS)} up")
    _ip(site.switch, f"address add {CONTROLLER_ADDRESS}/{PREFIX_LENGTH} dev {BRIDGE}")


def add_container(site: Site, node: str, address: str) -> Path:
    """Make a namespace whose eth0 is plugged into the bridge, and return its path."""
    namespace = site.label(node)
    _add_namespace(namespace)
    _ip(site.switch, f"link add {node} type veth peer name eth0 netns {namespace}")
    _ip(site.switch, f"link set {node} master {BRIDGE} up")
    _ip(namespace, f"address add {address}/{PREFIX_LENGTH} dev eth0")
    _ip(namespace, "link set eth0 up")
    return NAMESPACES / namespace


def add_tap(site: Site, node: str) -> None:
    """Plug a tap device, named after the node, into the bridge."""
    _ip(site.switch, f"tuntap add {node} mode tap")
    _ip(site.switch, f"link set {node} master {BRIDGE} up")


def mac_address(address: str) -> str:
    """Derive a MAC address from an IPv4 address."""
    return "02:00:" + ":".join(f"{int(octet):02x}" for octet in address.split("."))


def inside(site: Site) -> list[str]:
    """Return the prefix that runs a command in the lab's network."""
    return ["ip", "netns", "exec", site.switch]


def exists(site: Site) -> bool:
    return (NAMESPACES / site.switch).exists()


def remove(site: Site) -> None:
    for namespace in NAMESPACES.glob(site.label("*")):
        run("ip", "netns", "delete", namespace.name)


def _add_namespace(namespace: str) -> None:
    run("ip", "netns", "add", namespace)
    _ip(namespace, "link set lo up")


def _ip(namespace: str, command: str) -> None:
    run("ip", "-netns", namespace, *command.split())
