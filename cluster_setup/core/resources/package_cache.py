"""One download of system packages for the whole cluster.

Packages come before the nodes can log in to each other. So a node that has the files serves them on a port, as
nobody, for one copy at a time. Their checksums travel through the controller. All this only fills the package
manager's cache: whatever fails here, it downloads by itself.
"""

import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field

from cluster_setup.core.remote import NodeError, Remote
from cluster_setup.core.shell import Shell, sh, sh_file

_LISTED = re.compile(r"(?ma)^[0-9a-f]{64} \d+ (?!.*/\.\./)(/[\w./%+~^:-]+\.(?:deb|rpm))$")
_PORTS = range(19200, 20000)
"""Below those that jobs use."""
_SECONDS = 1800
_MOST_FAILURES = 2
"""When so many nodes have failed to copy, the others no longer wait their turn to try."""


@dataclass
class _Downloaded:
    origin: str
    listing: str
    """A line for each file, with its checksum, size and path."""
    failures: set[str] = field(default_factory=set)


def listing_script(download: Shell, caches: tuple[str, ...]) -> Shell:
    """Return shell text that runs `download` and lists the packages which it adds to the caches. It needs $scratch."""
    return sh_file(__name__, "list_downloads.sh", download=download, caches=caches)


def fill_cache(node: Remote, address: str, system: str, download: Shell) -> None:
    """Run `download`, a `listing_script`, if the node is the first of its system. Otherwise copy what the first got."""

    def first() -> _Downloaded:
        outcome = node.run(download, _SECONDS)
        return _Downloaded(address, outcome.stdout if outcome.ok else "")

    def copy_from(holder: str) -> None:
        if len(downloaded.failures) >= _MOST_FAILURES:
            raise NodeError("nodes cannot copy packages from each other")
        _copy(node.fleet[node.fleet.names[holder]], holder, node, downloaded.listing)

    downloaded = node.fleet.once((fill_cache, system), first)
    if downloaded.origin != address and _LISTED.search(downloaded.listing):
        try:
            node.fleet.relay((fill_cache, system), downloaded.origin).receive(address, copy_from)
        except NodeError:
            downloaded.failures.add(address)


def _copy(holder: Remote, address: str, receiver: Remote, listing: str) -> None:
    files = list(_LISTED.finditer(listing))
    way = {"address": address, "port": str(secrets.choice(_PORTS)), "token": secrets.token_hex(16)}
    serve = sh_file(__name__, "serve_packages.sh", files=[each[1] for each in files], limit=_SECONDS, **way)
    server = holder.check(serve, user="nobody").strip()
    try:
        receiver.check(sh_file(__name__, "take_packages.sh", files=[each[0] for each in files], **way), _SECONDS)
    finally:
        with suppress(NodeError):
            holder.run(sh("kill {server}", server=server), user="nobody")
