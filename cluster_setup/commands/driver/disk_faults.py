"""Tell whether a change failed for want of room, and name the file system."""

import re
from collections.abc import Iterable
from contextlib import suppress

from cluster_setup.core.paths import BACKUPS
from cluster_setup.core.remote import NodeError, Remote
from cluster_setup.core.resources.downloads import CACHE
from cluster_setup.core.shell import sh_file

_UNEXPLAINED = ("change-failed", "installer-failed", "service-failed", "backups-unsealed")
_ALWAYS_WRITTEN = (BACKUPS, CACHE, "/etc", "/tmp")
# The C library's words for ENOSPC, EDQUOT and EROFS. Scripts run in the C locale.
_NO_ROOM = "No space left on device|Disk quota exceeded"
_REFUSED_WRITE = re.compile(rf"(?m)^.*({_NO_ROOM}|Read-only file system).*")
_PATH = re.compile(r"(?<![\w/])/[^\s'\":]+")
_STATES = {"blocks": "is full", "inodes": "has no inodes left", "read-only": "is read-only"}


def explain_disk_fault(node: Remote, error: NodeError, paths: Iterable[str]) -> NodeError:
    """Return a `disk-full` error in place of `error`, if the node cannot write to `paths` or to its usual places."""
    if error.id not in _UNEXPLAINED:
        return error
    named = [path for line in _REFUSED_WRITE.finditer(error.evidence) for path in _PATH.findall(line[0])]
    with suppress(NodeError):
        output = node.run(sh_file(__name__, "disk_faults.sh", paths=[*named, *paths, *_ALWAYS_WRITTEN]), 20).stdout
        disks = [line.split(" ", 2) for line in output.splitlines()]
        faults = [(mount, _STATES[state]) for state, _, mount in disks if state in _STATES]
        if disks and not faults and re.search(_NO_ROOM, error.evidence):  # The change has cleaned up after itself.
            faults = [((disks[0] if named else min(disks, key=lambda disk: int(disk[1])))[2], "has too little room")]
        if faults:
            cause = " and ".join(f"the file system at {mount} {state}" for mount, state in dict(faults).items())
            fix = f"Make room in {faults[0][0]} (see `df -h` and `df -i`) or mount it writable, then run this again."
            return NodeError(cause, error.evidence, fix, id="disk-full")
    return error
