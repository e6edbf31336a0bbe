"""The controller's known_hosts: first contact with a node, and a host key that has changed."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from paramiko import BadHostKeyException, PKey, SSHClient
from paramiko.hostkeys import HostKeyEntry
from pyinfra.api.host import Host

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.remote import patches
from cluster_setup.core.shell import Shell, words


@dataclass(frozen=True)
class ChangedKey:
    """The `key` that a node presented, where `file` has another one under the name `entry`."""

    file: Path
    entry: str
    key: PKey

    @property
    def forget_command(self) -> Shell:
        return words(self._forget_argv)

    def accept(self) -> None:
        """Record the very key that was presented. ssh-keygen keeps the file's other lines, and a copy of the file."""
        try:
            with patches.editing_known_hosts():
                subprocess.run(self._forget_argv, capture_output=True, check=True)
                with self.file.open("a") as file:
                    file.write(HostKeyEntry([self.entry], self.key).to_line() or "")
        except (OSError, subprocess.CalledProcessError) as error:
            raise ClusterSetupError(f"{self.file} could not be changed: {error}") from None

    @property
    def _forget_argv(self) -> list[str]:
        return ["ssh-keygen", "-f", str(self.file), "-R", self.entry]


def prepare(hosts: Sequence[Host]) -> None:
    """Set up pyinfra's checking of host keys, before any of the hosts is contacted."""
    patches.index_known_hosts()
    # If ~/.ssh is missing, pyinfra cannot record a key, and reports that the node cannot be reached.
    if not all(host.data.get("ssh_known_hosts_file") for host in hosts):
        with suppress(OSError):
            (Path.home() / ".ssh").mkdir(0o700, exist_ok=True)
    policies = {host.data.get("ssh_strict_host_key_checking") or "accept-new" for host in hosts}
    patches.set_jump_host_policy(policies.pop() if len(policies) == 1 else "yes")


def changed_key(error: object, client: SSHClient | None) -> ChangedKey | None:
    """Return the node's new host key, if that is why connecting failed. A jump host's new key is not returned."""
    cause = getattr(error, "__context__", None)
    if isinstance(cause, BadHostKeyException) and client and (at := patches.known_hosts_entry(client, cause.hostname)):
        return ChangedKey(*at, cause.key)
    return None
