"""The controller's known hosts."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from paramiko import BadHostKeyException, PKey, SSHClient
from paramiko.hostkeys import HostKeyEntry
from pyinfra.api.host import Host
from pyinfra.connectors.sshuserclient import client as pyinfra_client
from pyinfra.connectors.sshuserclient.client import HOST_KEYS_LOCK, get_host_keys, get_missing_host_key_policy

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.remote.known_hosts import KnownHosts
from cluster_setup.core.shell import Shell, words


@dataclass(frozen=True)
class ChangedKey:
    file: Path
    entry: str
    key: PKey

    @property
    def forget(self) -> Shell:
        return words(self._forget)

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


def prepare(hosts: Sequence[Host]) -> None:
    """Make up for the ways in which pyinfra fails at a first contact, or is slow."""
    pyinfra_client.HostKeys = KnownHosts  # type: ignore[attr-defined, assignment]
    # It takes a missing ~/.ssh for a node that cannot be reached.
    if not all(host.data.get("ssh_known_hosts_file") for host in hosts):
        with suppress(OSError):
            (Path.home() / ".ssh").mkdir(0o700, exist_ok=True)
    # Unless ~/.ssh/config has a policy for a jump host, it asks about that host's key, once for every node behind it.
    policies = {host.data.get("ssh_strict_host_key_checking") or "accept-new" for host in hosts}
    default = policies.pop() if len(policies) == 1 else "yes"
    pyinfra_client.get_missing_host_key_policy = lambda policy: get_missing_host_key_policy(policy or default)


def changed(error: object, client: SSHClient | None) -> ChangedKey | None:
    """Only pyinfra's client knows which port and file ~/.ssh/config has led to. It does not for a jump host."""
    cause = getattr(error, "__context__", None)
    if not (isinstance(cause, BadHostKeyException) and client and "_ssh_config" in vars(client)):
        return None
    port, file = vars(client)["_ssh_config"].get("port", 22), vars(client)["_host_keys_filename"]
    return ChangedKey(Path(file), cause.hostname if port == 22 else f"[{cause.hostname}]:{port}", cause.key)
