"""Files from the controller, sent along with a job."""

import tarfile
from collections.abc import Sequence
from pathlib import Path
from shlex import quote
from tempfile import NamedTemporaryFile

from cluster_setup.engine import Remote
from cluster_setup.errors import UsageError
from cluster_setup.survey.paths import STATE

_LEFT_OUT = (".git", ".venv", "__pycache__")


def send(head: Remote, paths: Sequence[Path], directory: str, user: str) -> None:
    """Each keeps its name. A folder that is sent alone becomes the directory itself."""
    with NamedTemporaryFile() as archive:
        _pack(paths, archive.name)
        staging = head.check(f"mkdir -p {STATE}; mktemp -d {STATE}/send.XXXXXX").strip()
        try:
            head.upload(Path(archive.name), f"{staging}/files.tar")
            unpack = quote('mkdir -p "$0" && tar -x --no-same-owner --no-overwrite-dir -C "$0"')
            head.check(
                f"runuser -u {quote(user)} -- sh -c {unpack} {quote(directory)} <{staging}/files.tar",
                timeout=3600,
                fix=f"See that {user} can write to the share, and that it has room.",
            )
        finally:
            head.run(f"rm -rf {staging}")


def _pack(paths: Sequence[Path], target: str) -> None:
    def wanted(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if Path(entry.name).name in _LEFT_OUT else entry

    try:
        with tarfile.open(target, "w", dereference=True) as archive:
            for path in paths:
                alone = len(paths) == 1 and path.is_dir()
                archive.add(path, "." if alone else path.name or path.resolve().name, filter=wanted)
    except OSError as error:
        raise UsageError(f"--send: {error.filename}: {error.strerror}") from None
