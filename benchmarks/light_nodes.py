"""Nodes that run nothing but sshd, so that hundreds fit on one machine.

Each has its own files, host name, processes and network. With no systemd they can run no service: no MUNGE, Slurm,
chrony or NFS.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.bench import INSTALLED, SITE
from cluster_setup.lab import containers, host, image, lifecycle, network, ssh
from cluster_setup.lab.daemons import Daemon
from cluster_setup.lab.layer import Layer
from cluster_setup.lab.plan import CONTROLLER_ADDRESS, PREFIX_LENGTH, Plan

_PER_SUBNET = 128
_SHARE = SITE.directory / "share"

# The two files under /run pass it off as a container that runs systemd.
_BOOT = """cd "$0"; hostname "$1"
    mount -t proc proc proc; mount --bind -o ro proc/sys proc/sys
    mount -t sysfs -o ro sysfs sys; mount -t tmpfs -o mode=755 tmpfs run
    for device in null zero random urandom; do mount --bind /dev/$device dev/$device; done
    install -d -m 1777 dev/shm srv/share; mount --bind "$2" srv/share
    mkdir -p run/sshd run/systemd/system; echo other >run/systemd/container
    pivot_root . mnt; umount --lazy /mnt
    exec setpriv --bounding-set=-sys_time,-sys_module,-sys_boot,-sys_rawio,-sys_admin,-mknod /usr/sbin/sshd -D -e"""


class LightNodes:
    def __init__(self, root: Path, public_key: str) -> None:
        self._root, self._public_key = root, public_key
        self.addresses: dict[str, str] = {}

    def grow(self, size: int) -> None:
        """Start further nodes until there are `size`."""
        numbers = range(len(self.addresses), size)
        for number in numbers:
            subnet, place = divmod(number, _PER_SUBNET)
            self.addresses[f"n{number + 1}"] = f"198.18.{1 + subnet}.{2 + place}"
            if not place:
                controller = f"198.18.{1 + subnet}.1/{PREFIX_LENGTH}"
                host.run("ip", "-netns", SITE.switch, "address", "add", controller, "dev", network.BRIDGE)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(self._start, (f"n{number + 1}" for number in numbers)))

    def bytes_received(self) -> list[int]:
        """Return what each node has received so far."""
        counters = (f"/sys/class/net/{node}/statistics/tx_bytes" for node in self.addresses)
        return [int(line) for line in host.run(*network.inside(SITE), "cat", *counters).split()]

    def _start(self, node: str) -> None:
        address, layer, daemon = self.addresses[node], Layer(SITE.node_directory(node)), Daemon(SITE, node)
        layer.create(node, self._public_key)
        ssh.trust(SITE, address, layer.host_keys())
        namespace = network.add_container(SITE, node, address)
        _route_through_controller(namespace.name, address)
        boot = ("unshare", "--uts", "--ipc", "--pid", "--kill-child", "sh", "-ec", _BOOT, layer.root, node, _SHARE)
        # At a low priority, since the controller of a real cluster does not share its processors with the nodes.
        daemon.start("nice", "-n", "19", "nsenter", f"--net={namespace}", *layer.mounted(self._root, *boot))
        if not host.wait_until(lambda: ssh.boot_id(SITE, address), containers.BOOT_SECONDS):
            raise daemon.failure("did not answer SSH")


def _route_through_controller(namespace: str, address: str) -> None:
    """Spare the node all ARP. The kernel has one neighbour table for all namespaces, which these would overflow."""
    subnet, own = address.rpartition(".")[0], network.mac_address(address)
    commands = (
        f"link set eth0 address {own}",
        f"neighbour add {subnet}.1 lladdr {network.mac_address(CONTROLLER_ADDRESS)} dev eth0",
        *(f"route add {to} via {subnet}.1" for to in (f"{subnet}.0/25", f"{subnet}.128/25", "198.18.0.0/16")),
    )
    for command in commands:
        host.run("ip", "-netns", namespace, *command.split())
    host.run("ip", "-netns", SITE.switch, "neighbour", "add", address, "lladdr", own, "dev", network.BRIDGE)


@contextmanager
def light_nodes() -> Iterator[LightNodes]:
    lifecycle.remove(SITE)
    host.require_tools(image.TOOLS | network.TOOLS | ssh.TOOLS)
    root = image.root_image(Plan(preinstall=INSTALLED))
    SITE.directory.mkdir(mode=0o700, parents=True)
    host.run("install", "-d", "-m", "1777", _SHARE)
    try:
        network.create(SITE)
        redirects = (f"net.ipv4.conf.{each}.send_redirects=0" for each in ("all", network.BRIDGE))
        host.run(*network.inside(SITE), "sysctl", "net.ipv4.ip_forward=1", *redirects)
        yield LightNodes(root, ssh.make_key(SITE))
    finally:
        lifecycle.remove(SITE)
