"""Things that are slow to build and the same for every lab."""

import fcntl
import shutil
from collections.abc import Callable
from pathlib import Path

CACHE = Path("/var/cache/cluster-setup")


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The cache's directory `name`, which `build` fills on first use. A half-built one never counts."""
    entry, partial = CACHE / name, CACHE / f"{name}.partial"
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)  # Images hold set-UID programs that get no updates.
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            shutil.rmtree(partial, ignore_errors=True)
            try:
                partial.mkdir()
                build(partial)
                partial.rename(entry)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return entry


def purge() -> None:
    if CACHE.exists():
        shutil.rmtree(CACHE)
