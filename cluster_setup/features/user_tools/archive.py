"""The users' commands as one file: a few lines of shell that find a Python, and then a zip archive that it runs."""

import zipfile
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import click

import cluster_setup

CORE_MODULES = ("errors", "names", "paths", "ranges", "shell", "strays", "text", "whole_file")
"""The parts of `core` that `client` may import."""

# A job starts the program three times in a row, so the garbage collector is spared the modules' objects.
_MAIN = """import atexit, gc, sys

if sys.version_info < (3, 10):
    sys.exit("cluster-setup needs Python 3.10 or later. On a node, ask the cluster's administrator for one.")
gc.set_threshold(50_000)
atexit.register(gc.freeze)
from cluster_setup.client.cli import main

main(prog_name="cluster-setup")
"""


@cache
def sources() -> dict[str, bytes]:
    """Return our own files, by their names in the archive."""
    package = Path(cluster_setup.__file__).parent
    core = (
        path for name in ("__init__", *CORE_MODULES) for path in (package / "core" / name, package / f"core/{name}.py")
    )
    files = (file for part in (package / "__init__.py", package / "client", *core) for file in _files(part))
    return {"__main__.py": _MAIN.encode()} | {
        str(file.relative_to(package.parent)): file.read_bytes() for file in files
    }


@cache
def sources_digest() -> str:
    """Return a digest of our own files. Controllers with the same cluster-setup agree on it, whatever their click."""
    return sha256(b"\0".join(name.encode() + b"\0" + content for name, content in sources().items())).hexdigest()


@cache
def archive() -> bytes:
    """Return the zip archive of our own files, and of click with its licence."""
    from importlib.metadata import files

    library = Path(click.__file__).parent
    theirs = {f"click/{file.name}": file.read_bytes() for file in _files(library)}
    theirs |= {f"click/{file.name}": file.read_binary() for file in files("click") or () if "LICENSE" in file.name}
    with zipfile.ZipFile(buffer := BytesIO(), "w") as zipped:
        for name, content in (sources() | theirs).items():
            zipped.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _files(path: Path) -> Iterator[Path]:
    return (file for file in (path, *sorted(path.rglob("*"))) if file.is_file() and "__pycache__" not in file.parts)
