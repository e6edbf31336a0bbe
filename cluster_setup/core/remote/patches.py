"""The patches to pyinfra and paramiko, and the uses of their private parts. No public API does any of this.

tests/shell/test_patches.py fails if a library changes one of them. What must be done before the libraries are
imported is in cli/process.py.
"""

import hmac
import re
import socket
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any

import pyinfra
from paramiko import BadHostKeyException, HostKeys, SSHClient, Transport
from paramiko.hostkeys import HostKeyEntry
from pyinfra.api.host import Host
from pyinfra.api.state import State
from pyinfra.connectors.ssh import SSHConnector
from pyinfra.connectors.sshuserclient import client as pyinfra_client
from pyinfra.connectors.sshuserclient.client import HOST_KEYS_LOCK, get_host_keys, get_missing_host_key_policy

_HASHED = re.compile(r"\|1\|([A-Za-z0-9+/]{27}=)\|([A-Za-z0-9+/]{27}=)")
_SILENCE_LIMIT_MS = 60_000


class IndexedHostKeys(HostKeys):
    """paramiko's table of known hosts, with an index. Entries may only be added, which is all that pyinfra does."""

    _entries: list[HostKeyEntry]

    def __init__(self) -> None:
        super().__init__()
        self._positions: dict[str, list[int]] = defaultdict(list)
        self._hashed: list[tuple[bytes, bytes, int]] = []
        self._indexed = 0

    def lookup(self, hostname: str) -> Any:
        """Return the host's keys. The index only narrows the search; paramiko still decides what matches."""
        self._index_new_entries()
        positions, name = set(self._positions.get(hostname, ())), hostname.encode()
        if not _HASHED.fullmatch(hostname):
            positions.update(position for salt, mac, position in self._hashed if hmac.digest(salt, name, "sha1") == mac)
        candidates = IndexedHostKeys()
        candidates._entries = [self._entries[position] for position in sorted(positions)]
        return HostKeys.lookup(candidates, hostname)

    def _index_new_entries(self) -> None:
        for position in range(self._indexed, len(self._entries)):
            for name in self._entries[position].hostnames:
                self._positions[name].append(position)
                if hashed := _HASHED.fullmatch(name):
                    self._hashed.append((b64decode(hashed[1]), b64decode(hashed[2]), position))
        self._indexed = len(self._entries)


def index_known_hosts() -> None:
    """Make pyinfra load known_hosts into an `IndexedHostKeys`.

    paramiko compares a name with every entry, even as it loads them, and is slow with the hashed ones that Debian's ssh
    writes. On a few hundred nodes that would take longer than all the rest of a run.
    """
    pyinfra_client.HostKeys = IndexedHostKeys  # type: ignore[attr-defined, assignment]


def set_jump_host_policy(default: str) -> None:
    """Set StrictHostKeyChecking for the jump hosts that have none in ~/.ssh/config.

    pyinfra applies no setting of the inventory to a jump host. It would ask about its key once for each node behind it.
    """
    pyinfra_client.get_missing_host_key_policy = lambda policy: get_missing_host_key_policy(policy or default)


def connect(host: Host) -> None:
    """Log in. pyinfra fails as it describes a jump host's changed key, so paramiko's error is raised for that."""
    try:
        host.connect(show_errors=False, raise_exceptions=True)
    except AttributeError as error:
        if isinstance(error.__context__, BadHostKeyException):
            raise error.__context__ from None
        raise


def known_hosts_entry(client: SSHClient, hostname: str) -> tuple[Path, str] | None:
    """Return the known_hosts file of the client's last attempt to connect, and the host's name in that file.

    Only pyinfra's client knows which port and file ~/.ssh/config has led to. None: the attempt ended at a jump host.
    """
    private = vars(client)
    if "_ssh_config" not in private:
        return None
    port = private["_ssh_config"].get("port", 22)
    return Path(private["_host_keys_filename"]), hostname if port == 22 else f"[{hostname}]:{port}"


@contextmanager
def editing_known_hosts() -> Iterator[None]:
    """Keep pyinfra's other connections from appending to known_hosts meanwhile, then drop its cached copy."""
    with HOST_KEYS_LOCK:
        yield
    get_host_keys.cache.clear()


def tune_socket(host: Host) -> None:
    """Set socket options on the host's next SSH connection. pyinfra's connector has already copied the host's data."""
    if isinstance(connector := host.connector, SSHConnector):
        given = connector.data["ssh_paramiko_connect_kwargs"] or {}
        connector.data["ssh_paramiko_connect_kwargs"] = {"transport_factory": _tuned_transport, **given}


def _tuned_transport(sock: socket.socket, **options: Any) -> Transport:
    transport = Transport(sock, **options)
    if isinstance(sock, socket.socket):  # Not through a jump host or a proxy command.
        sock.settimeout(2)  # With the time-out that it has just set, paramiko would wake ten times a second while idle.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Before the handshake, which would stall without.
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SILENCE_LIMIT_MS)
    return transport


@contextmanager
def cli_mode() -> Iterator[None]:
    """Make pyinfra act as under its own command. `local.include` and the order of a deploy's operations need that."""
    previous, pyinfra.is_cli = pyinfra.is_cli, True
    try:
        yield
    finally:
        pyinfra.is_cli = previous


def load_deploy(state: State, code: CodeType) -> None:
    """Collect a compiled deploy file's operations for each host.

    The code goes into pyinfra's cache, because pyinfra itself cannot read a file that has a byte-order mark.
    """
    from pyinfra_cli.util import PYTHON_CODES, load_deploy_file  # Only --deploy pays for loading it.

    PYTHON_CODES[code.co_filename] = code
    load_deploy_file(state, code.co_filename)
