"""paramiko's table of known hosts, with an index.

It compares a name with every entry, even as it loads them, and is slow with the hashed ones that Debian's ssh writes.
On a few hundred nodes that would take longer than all the rest of a run.
"""

import hmac
import re
from base64 import b64decode
from collections import defaultdict
from typing import Any

from paramiko import HostKeys
from paramiko.hostkeys import HostKeyEntry

_HASHED = re.compile(r"\|1\|([A-Za-z0-9+/]{27}=)\|([A-Za-z0-9+/]{27}=)")


class KnownHosts(HostKeys):
    """Entries may only be added, which is all that pyinfra does."""

    _entries: list[HostKeyEntry]

    def __init__(self) -> None:
        super().__init__()
        self._places: dict[str, list[int]] = defaultdict(list)
        self._hashed: list[tuple[bytes, bytes, int]] = []
        self._indexed = 0

    def lookup(self, hostname: str) -> Any:
        """The index only narrows the search. paramiko still decides."""
        self._index()
        places, name = set(self._places.get(hostname, ())), hostname.encode()
        if not _HASHED.fullmatch(hostname):
            places.update(place for salt, mac, place in self._hashed if hmac.digest(salt, name, "sha1") == mac)
        candidates = KnownHosts()
        candidates._entries = [self._entries[place] for place in sorted(places)]
        return HostKeys.lookup(candidates, hostname)

    def _index(self) -> None:
        for place in range(self._indexed, len(self._entries)):
            for name in self._entries[place].hostnames:
                self._places[name].append(place)
                if hashed := _HASHED.fullmatch(name):
                    self._hashed.append((b64decode(hashed[1]), b64decode(hashed[2]), place))
        self._indexed = len(self._entries)
