"""The controller's known hosts."""

import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import join

from paramiko import BadHostKeyException, PKey, SSHClient
from paramiko.hostkeys import HostKeyEntry
from pyinfra.connectors.sshuserclient.client import HOST_KEYS_LOCK, get_host_keys

from cluster_setup.errors import ClusterSetupError


@dataclass(frozen=True)
class ChangedKey:
    file: Path
    entry: str
    key: PKey

    @property
    def forget(self) -> str:
        return join(self._forget)

    def accept(self) -> None:
        """The very key that was shown. ssh-keygen keeps the file's other lines, and a copy of the old file."""
        try:
            with HOST_KEYS_LOCK:
                subprocess.run(self._forget, capture_output=True, check=True)
                with self.file.open("a") as file:
                    file.write(HostKeyEntry([self.entry], self.key).to_line() or "")
        except (OSError, subprocess.CalledProcessError) as error:
            raise ClusterSetupError(f"{self.file} could not be changed: {error}") from None
        get_host_keys.cache.clear()

    @property
    def _forget(self) -> list[str]:
        return ["ssh-keygen", "-f", str(self.file), "-R", self.entry]


def make_room() -> None:
    """pyinfra notes a new host's key in ~/.ssh, and takes a missing directory for a node that cannot be reached."""
    with suppress(OSError):
        (Path.home() / ".ssh").mkdir(0o700, exist_ok=True)


def changed(error: object, client: SSHClient | None) -> ChangedKey | None:
    """Only pyinfra's client knows which port and file ~/.ssh/config has led to. It does not for a jump host."""
    cause = getattr(error, "__context__", None)
    if not (isinstance(cause, BadHostKeyException) and client and "_ssh_config" in vars(client)):
        return None
    port, file = vars(client)["_ssh_config"].get("port", 22), vars(client)["_host_keys_filename"]
    return ChangedKey(Path(file), cause.hostname if port == 22 else f"[{cause.hostname}]:{port}", cause.key)
