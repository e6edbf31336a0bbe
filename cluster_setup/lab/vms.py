"""Nodes as QEMU virtual machines, with a kernel of their own."""

import platform
from collections.abc import Callable
from pathlib import Path

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.lab import network
from cluster_setup.lab.cache import cached
from cluster_setup.lab.daemons import BOOT_ID, Daemon
from cluster_setup.lab.host import Argument, run, say
from cluster_setup.lab.layer import Layer
from cluster_setup.lab.plan import PREFIX_LENGTH, Plan, Site

TOOLS = {"qemu-system-x86_64": "qemu-system-x86", "mke2fs": "e2fsprogs"}
BOOT_SECONDS = 600
DISK_GIB = 24
# Page-table isolation switches tables on every system call, and each switch empties the emulator's TLB.
# With randomised addresses, the emulator takes about three times as long to start a program.
KERNEL_LINE = "root=/dev/vda rw console=ttyS0 net.ifnames=0 nopti norandmaps quiet"

_QEMU = ("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio")
_KVM = ("-accel", "kvm", "-cpu", "host")
_EMULATION = ("-accel", "tcg", "-cpu", "Nehalem")  # The oldest model that NumPy's builds support: x86-64-v2.

_INTERFACE = """\
[Match]
Name=eth0

[Network]
Address={address}
IPv6AcceptRA=no
"""


def require_support() -> None:
    if platform.machine() != "x86_64":
        raise ClusterSetupError(f"VMs need an x86-64 host, and this one is {platform.machine()}. Use containers.")


def start(site: Site, plan: Plan, node: str, image: Path) -> None:
    layer, address = Layer(site.node_directory(node)), plan.addresses[node]
    layer.write("etc/systemd/network/eth0.network", _INTERFACE.format(address=f"{address}/{PREFIX_LENGTH}"))
    kernel: tuple[Argument, ...] = ("-kernel", image / "vmlinuz", "-initrd", image / "initrd.img")
    boot(site, node, address, make_disk(layer, image), lambda: image, *kernel, "-append", KERNEL_LINE)


def boot(site: Site, node: str, address: str, disk: Path, trial_image: Callable[[], Path], *options: Argument) -> None:
    """Start a VM on the lab's network. `trial_image` gives a root with a kernel, if KVM has yet to be tried."""
    network.add_tap(site, node)
    Daemon(site, node).start(
        *network.inside(site),
        *(*_QEMU, *(_KVM if _kvm_works(trial_image) else _EMULATION), "-m", "3G", "-smp", "2"),
        *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe,discard=unmap"),
        *("-netdev", f"tap,id=lab,ifname={node},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=lab,mac={network.mac_address(address)},romfile="),
        *("-device", "virtio-rng-pci"),
        *options,
    )


def make_disk(layer: Layer, image: Path) -> Path:
    """Write the image and the layer into a sparse ext4 disk."""
    disk = layer.directory / "disk.raw"
    run(*layer.mounted(image, "mke2fs", "-q", "-t", "ext4", "-d", layer.root, disk, f"{DISK_GIB}G"), timeout=600)
    return disk


def _kvm_works(image: Callable[[], Path]) -> bool:
    """Whether KVM can boot a kernel. Under some hypervisors /dev/kvm opens but guests hang, so try it once a boot."""

    def probe(directory: Path) -> None:
        # With no root file system, a kernel that runs at all soon panics, and QEMU exits.
        kernel = ("-kernel", str(image() / "vmlinuz"), "-append", "console=ttyS0 panic=-1", "-no-reboot")
        try:
            console = run(*_QEMU, *_KVM, "-m", "256M", *kernel, timeout=10)
        except ClusterSetupError:
            console = ""
        if "Unable to mount root fs" in console:
            (directory / "works").touch()
        else:
            say("KVM does not work here, so the VMs are emulated, which is many times slower.")

    return (cached(f"kvm-{BOOT_ID.read_text().strip()}", probe) / "works").exists()
