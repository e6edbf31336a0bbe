"""The systems that a lab's nodes can run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cluster_setup.core.shell import Shell, sh, sh_file


@dataclass(frozen=True)
class Debian:
    """A release whose image the lab builds from packages, for containers or VMs."""

    title: str
    packages: tuple[str, ...] = ()
    finish: Shell | None = None
    """What to run last in the new image."""
    apt_options: tuple[str, ...] = ()
    needs_cgroup_v2: bool = False
    """Whether its systemd, 258 or later, refuses to start beside the older kind of cgroups."""


@dataclass(frozen=True)
class CloudImage:
    """A release whose makers publish a disk image with cloud-init. It boots as a VM, with its own kernel."""

    title: str
    url: str
    checksums: str
    """The URL of a list with the image's SHA-256."""
    cloud_config: Mapping[str, object] = field(default_factory=dict)


def _ubuntu(version: str) -> CloudImage:
    directory = f"https://cloud-images.ubuntu.com/releases/{version}/release"
    image = f"{directory}/ubuntu-{version}-server-cloudimg-amd64.img"
    return CloudImage(f"Ubuntu {version}", image, f"{directory}/SHA256SUMS")


def _rocky(major: int) -> CloudImage:
    """Return Rocky's image, with EPEL for Slurm. It uses no list of mirrors, since the proxy must know each host."""
    image = f"https://dl.rockylinux.org/pub/rocky/{major}/images/x86_64/Rocky-{major}-GenericCloud-Base.latest.x86_64"
    epel = "https://dl.fedoraproject.org/pub/epel"
    repository = {
        "name": "EPEL",
        "baseurl": f"{epel}/{major}/Everything/x86_64",
        "gpgcheck": True,
        "gpgkey": f"{epel}/RPM-GPG-KEY-EPEL-{major}",
    }
    no_mirrors = sh("sed -i 's/^mirrorlist=/#&/; s/^#baseurl=/baseurl=/' /etc/yum.repos.d/*.repo")
    config = {"yum_repos": {"epel": repository}, "runcmd": [no_mirrors]}
    return CloudImage(f"Rocky Linux {major}", f"{image}.qcow2", f"{image}.qcow2.CHECKSUM", config)


RELEASES: Mapping[str, Debian | CloudImage] = {
    "bullseye": Debian("Debian 11"),
    "bookworm": Debian("Debian 12"),
    "trixie": Debian("Debian 13"),
    "sid": Debian(
        "Debian unstable",
        packages=("sudo-rs", "rust-coreutils"),
        finish=sh_file(__name__, "use_rust_tools.sh"),
        # Its lists expire after a week, and a site's mirror may be older.
        apt_options=('Acquire::Check-Valid-Until "false"',),
        needs_cgroup_v2=True,
    ),
    "ubuntu-22.04": _ubuntu("22.04"),
    "ubuntu-24.04": _ubuntu("24.04"),
    "ubuntu-26.04": _ubuntu("26.04"),
    "rocky-8": _rocky(8),
    "rocky-9": _rocky(9),
}
