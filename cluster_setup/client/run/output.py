"""The output of `run`: the job's own, byte for byte, and cluster-setup's messages around it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import indent
from typing import BinaryIO

from cluster_setup.core.errors import UsageError

_Write = Callable[[], OSError | None]


class JobOutput:
    """Writes to standard output and error, and also to the job's log while `logging` is active."""

    def __init__(self, aside: Callable[[_Write], OSError | None] = lambda write: write()) -> None:
        """`aside` runs each write, which may block. A caller that has other work meanwhile passes its own."""
        self._aside = aside
        self._log: BinaryIO | None = None
        self._streams = {number: os.fdopen(number, "wb", closefd=False) for number in (1, 2)}

    @contextmanager
    def logging(self, path: Path) -> Iterator[None]:
        """Open the log at `path`.

        A new log is readable only by its owner. An existing one is appended to, so that nothing is lost.
        """
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._log = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab", buffering=0)
        except OSError as error:
            raise UsageError(f"{error.filename}: {error.strerror}. Choose another log with --log.") from None
        with self._log:
            yield
        self._log = None

    def stdout(self, data: bytes) -> None:
        self._write(1, data)

    def stderr(self, data: bytes) -> None:
        self._write(2, data)

    def result(self, text: str) -> None:
        """Write text that another program may read, such as a job's ID, to standard output."""
        self.stdout(os.fsencode(text))

    def say(self, text: str) -> None:
        """Write a line for the user to standard error."""
        with suppress(OSError):  # The terminal may be gone.
            self.stderr(os.fsencode(f"{text}\n"))

    def explain(self, summary: str, evidence: str, advice: str) -> None:
        """Tell the user why the job ended and what to do, if there is anything to tell."""
        if summary or advice:
            self.say("\n".join(["", *filter(None, [summary, indent(evidence, "  | "), advice])]))

    def _write(self, number: int, data: bytes) -> None:
        def write() -> OSError | None:
            with suppress(OSError):  # A full disk here is no reason to end days of training.
                if self._log:
                    self._log.write(data)
            try:
                self._streams[number].write(data)
                self._streams[number].flush()
            except OSError as error:
                return error
            return None

        if error := self._aside(write):
            raise error
