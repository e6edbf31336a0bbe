"""Files from the controller, sent along with a job."""

import tarfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from shlex import quote

from cluster_setup.engine import NodeError, Remote, Stream
from cluster_setup.errors import ClusterSetupError
from cluster_setup.text import excerpt

_LEFT_OUT = (".git", ".venv", "__pycache__")
_UNPACK = 'mkdir -p "$0" && tar -x --no-same-owner --no-overwrite-dir -C "$0" && echo unpacked'


def send(head: Remote, paths: Sequence[Path], directory: str, user: str) -> None:
    """Each keeps its name. A folder that is sent alone becomes the directory itself."""
    unpack = f"runuser -u {quote(user)} -- sh -c {quote(_UNPACK)} {quote(directory)}"
    with closing(head.stream(f"echo ready; {unpack}")) as stream:
        stream.hear()
        with suppress(ConnectionError):
            _pack(paths, stream)
        stream.finish()
        if stream.hear() != "unpacked":
            fix = f"See that {user} can write to the share, and that it has room."
            raise NodeError("the files could not be sent", excerpt(stream.complaint()), fix)


def _pack(paths: Sequence[Path], stream: Stream) -> None:
    """Links inside a folder stay links."""

    def wanted(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if Path(entry.name).name in _LEFT_OUT else entry

    with tarfile.open(fileobj=stream, mode="w|", bufsize=1 << 18) as archive:  # type: ignore[call-overload]
        for path in paths:
            alone = len(paths) == 1 and path.is_dir()
            name = (path.resolve() if path.name in ("", "..") else path).name
            try:
                archive.add(path.resolve(), "." if alone else name, filter=wanted)
            except ConnectionError:
                raise
            except OSError as error:
                raise ClusterSetupError(f"--send: {error.filename or path}: {error.strerror or error}") from None
