"""A cgroup per container. In a shared one, each node's systemd would take the others' services for its own."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.lab.host import wait_until
from cluster_setup.lab.plan import Site

_MOUNTS = Path("/sys/fs/cgroup")


def paths(site: Site, node: str) -> list[Path]:
    """Return the node's cgroup in each tree in which systemd tracks processes: one on a v2 host, two on a hybrid."""
    if not (trees := _trees()):
        raise ClusterSetupError(f"Containers need systemd's cgroup tree in {_MOUNTS}, and it is not there. Try --vm.")
    return [tree / site.label(node) for tree in trees]


def init_pid(site: Site, node: str) -> int | None:
    """Return the host's PID for the container's PID 1, or None if the container is not running."""
    inits = []
    for pid in _members(paths(site, node)[0]):
        with suppress(FileNotFoundError, ProcessLookupError):
            status = Path(f"/proc/{pid}/status").read_text(errors="replace")
            ids = status.partition("\nNSpid:")[2].partition("\n")[0].split()
            if ids[-1:] == ["1"]:
                inits.append((len(ids), pid))
    return min(inits)[1] if inits else None  # Deeper ones belong to containers inside the node.


def remove(site: Site) -> None:
    """End every process in the lab's cgroups, and delete them."""
    for tree in _trees():
        for cgroup in tree.glob(site.label("*")):
            _remove(cgroup)


def _remove(cgroup: Path) -> None:
    def sweep() -> bool:
        for pid in _members(cgroup):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for directory, _, _ in os.walk(cgroup, topdown=False):
            with suppress(OSError):  # Busy until its processes have gone.
                Path(directory).rmdir()
        return not cgroup.exists()

    if not wait_until(sweep, 30):
        raise ClusterSetupError(f"The processes in {cgroup} do not end: {_members(cgroup)}.")


def _trees() -> list[Path]:
    if _is_cgroup(_MOUNTS):
        return [_MOUNTS]
    return [tree for tree in (_MOUNTS / "unified", _MOUNTS / "systemd") if _is_cgroup(tree)]


def _is_cgroup(directory: Path) -> bool:
    return (directory / "cgroup.procs").exists()


def _members(cgroup: Path) -> list[int]:
    pids: list[int] = []
    for directory, _, _ in os.walk(cgroup):
        with suppress(OSError):  # The node's systemd deletes cgroups as we walk.
            pids += map(int, Path(directory, "cgroup.procs").read_text().split())
    return [pid for pid in pids if pid]  # 0 stands for a process of another PID namespace; to kill(2) it means us.
