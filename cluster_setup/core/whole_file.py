"""Replace a file on the controller whole, or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a new file beside `path`, which takes its place once it is on the disk: a crash leaves no empty file."""
    part = path.with_name(f"{path.name}.part")
    # An existing one was left by a killed run, or is someone's link, which must not be written through.
    part.unlink(missing_ok=True)
    try:
        with part.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
