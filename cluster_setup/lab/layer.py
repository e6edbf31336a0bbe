"""A node's own files, which overlayfs lays over the shared image."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path

from cluster_setup.core.shell import sh
from cluster_setup.lab.host import Argument, run, script
from cluster_setup.lab.plan import LOGIN, LOGIN_UID

# As Debian's installer writes it, with the node's own name on loopback: a trap that provisioning has to undo.
_HOSTS = """\
127.0.0.1\tlocalhost
127.0.1.1\t{name}

::1\tlocalhost ip6-localhost ip6-loopback
ff02::1\tip6-allnodes
ff02::2\tip6-allrouters
"""


@dataclass(frozen=True)
class Layer:
    """One node's overlayfs directories: its own `files`, and the `root` at which they are merged with the image."""

    directory: Path

    @property
    def files(self) -> Path:
        return self.directory / "files"

    @property
    def root(self) -> Path:
        """The whole file system, as seen by a command that `mounted` wraps. To all others it is empty."""
        return self.directory / "root"

    def create(self, name: str, authorized_key: str) -> None:
        """Give the node an identity, and let the login user in."""
        home = self.files / "home" / LOGIN
        run("mkdir", "--parents", self.root, self.directory / "work", self.files / "etc/ssh", home / ".ssh")
        run("ssh-keygen", "-A", "-f", self.files)
        self.write("etc/hostname", f"{name}\n")
        self.write("etc/hosts", _HOSTS.format(name=name))
        self.write("etc/machine-id", f"{uuid.uuid4().hex}\n")
        keys = self.write(f"home/{LOGIN}/.ssh/authorized_keys", authorized_key)
        for path, mode in ((home, 0o700), (keys.parent, 0o700), (keys, 0o600)):
            path.chmod(mode)
            os.chown(path, LOGIN_UID, LOGIN_UID)

    def write(self, path: str, text: str) -> Path:
        file = self.files / path
        run("mkdir", "--parents", file.parent)  # Unlike Path.mkdir, `run` is free of the caller's umask.
        file.write_text(text)
        file.chmod(0o644)
        return file

    def host_keys(self) -> list[str]:
        return [" ".join(file.read_text().split()[:2]) for file in sorted(self.files.glob("etc/ssh/ssh_host_*.pub"))]

    def mounted(self, image: Path, *argv: Argument) -> list[Argument]:
        """Wrap a command so that it sees `root`. The mount is the command's own, so none can be left behind."""
        options = f"lowerdir={image},upperdir={self.files},workdir={self.directory / 'work'}"
        mount = sh('mount -t overlay -o {options} overlay {root}; exec "$@"', options=options, root=self.root)
        return ["unshare", "--mount", *script(mount, *argv)]
