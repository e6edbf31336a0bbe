"""Things that are slow to build and the same for every lab."""

import fcntl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.lab.host import remove_tree

CACHE = Path("/var/cache/cluster-setup")


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache's directory `name`, which `build` fills on first use. A half-built one is never used."""
    entry, partial = CACHE / name, CACHE / f"{name}.partial"
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)  # Images hold set-UID programs that get no updates.
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            remove_tree(partial)
            try:
                partial.mkdir()
                build(partial)
                partial.rename(entry)
            except BaseException:
                with suppress(ClusterSetupError):  # The build's own failure says more.
                    remove_tree(partial)
                raise
    return entry


def purge() -> None:
    """Empty the cache. Each entry is renamed first, so that a half-deleted one is never used."""
    for partial in list(CACHE.glob("*.partial")):
        remove_tree(partial)
    for entry in list(CACHE.glob("*")):
        remove_tree(entry.rename(f"{entry}.partial"))
    with suppress(OSError):  # It is not there, or is a link or a mount point, which stays.
        CACHE.rmdir()
