"""The root file system that nodes start from: Debian with systemd and sshd, and no Python."""

import hashlib
import shutil
from pathlib import Path

from cluster_setup.core.shell import sh
from cluster_setup.lab.cache import cached
from cluster_setup.lab.host import run, say
from cluster_setup.lab.plan import LOGIN, LOGIN_SUDO, LOGIN_UID, Plan
from cluster_setup.lab.sources import debian_mirror

TOOLS = {"mmdebstrap": "mmdebstrap", "unshare": "util-linux"}

_KEYS = Path(__file__).parent / "keys"
"""The Debian archive's signing keys. A machine's own may be too old for the image: those of Ubuntu 22.04 are.

They come from the package debian-archive-keyring. They are binary, since an older mmdebstrap fails at any in ASCII.
"""
_HOST_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_PACKAGES = ("systemd", "systemd-sysv", "dbus", "libpam-systemd", "openssh-server", "sudo", "iproute2")
_KERNEL = "linux-image-cloud-amd64"

# This text is part of an image's name, so any change to it builds every image anew.
_FINISH = sh(
    """
useradd --create-home --shell /bin/bash --uid {uid} --user-group {login}
echo {rule} >/etc/sudoers.d/{login}
chmod 440 /etc/sudoers.d/{login}
# Nodes must share no identity, with each other or with the machine that built the image.
rm -f /etc/ssh/ssh_host_* /etc/hostname /var/lib/dbus/machine-id /etc/munge/munge.key
: >/etc/resolv.conf
""",
    uid=LOGIN_UID,
    login=LOGIN,
    rule=f"{LOGIN} {LOGIN_SUDO}",
)
_FINISH_VM = sh("""
systemctl enable systemd-networkd
echo '/dev/vda / ext4 defaults 0 0' >/etc/fstab
""")


def root_image(plan: Plan) -> Path:
    """Return the image for `plan`, built on first use. Nodes never write to it."""
    needs_kernel = plan.vm and not any(package.startswith("linux-image-") for package in plan.preinstall)
    release = plan.debian
    packages = ",".join(sorted({*_PACKAGES, *release.packages, *plan.preinstall, *([_KERNEL] if needs_kernel else [])}))
    script = sh("{common}{vm}{own}", common=_FINISH, vm=_FINISH_VM if plan.vm else sh(""), own=release.finish or sh(""))

    def build(directory: Path) -> None:
        say(f"Building an image of {release.title}. It is kept, so this wait comes only once.")
        mirror = debian_mirror()
        run(
            # However the build ends, its mounts and processes end with these namespaces.
            *("unshare", "--pid", "--mount-proc", "--kill-child"),
            *("mmdebstrap", "--mode=root", "--variant=minbase", f"--include={packages}"),
            f"--keyring={_keyring(directory)}",
            *(f"--aptopt={option}" for option in release.apt_options),
            '--customize-hook=chroot "$1" sh -euc "$FINISH"',
            plan.release,
            directory / "root",
            *([mirror] if mirror else []),
            env={"FINISH": script},
            timeout=3600,
        )

    recipe = hashlib.sha256(f"{packages}\n{script}".encode()).hexdigest()[:12]
    return cached(f"{plan.release}-{recipe}", build) / "root"


def _keyring(directory: Path) -> Path:
    """Return a directory with our keys and this machine's. If it lacked the machine's, mmdebstrap would ignore it."""
    keys = Path(shutil.copytree(_KEYS, directory / "keys"))
    if _HOST_KEYRING.exists():
        shutil.copy(_HOST_KEYRING, keys)
    return keys
