"""What the nodes answer to `exec`. Outputs may be large, so they are kept in temporary files."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import TextIO

from rich.console import Console
from rich.text import Text

from cluster_setup.core.names import fold
from cluster_setup.core.remote import Outcome

# Colour codes and the C0 and C1 control characters, by which a node could control the terminal.
_CONTROLS = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]")


class Spool:
    """One node's output. Only a short one stays in memory."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(1 << 14)  # noqa: SIM115
        self._hash = hashlib.sha256()

    @property
    def digest(self) -> bytes:
        return self._hash.digest()

    def write(self, data: bytes) -> None:
        self._hash.update(data)
        self._file.write(data)
        self._file.flush()

    def chunks(self) -> Iterator[bytes]:
        """Yield the output from its start. Each chunk ends at the end of a line, unless the line is very long."""
        self._file.seek(0)
        while chunk := self._file.read(1 << 20):
            yield chunk + self._file.readline(1 << 20)

    def close(self) -> None:
        with suppress(OSError):  # What a full disk has refused is still in the buffer.
            self._file.close()


@dataclass(frozen=True, eq=False)
class Answer:
    """An exit status and an output, with all the nodes that gave them."""

    status: int
    output: Spool
    nodes: list[str] = field(default_factory=list)


def show_answers(stdout: TextIO, answers: Sequence[Answer]) -> None:
    """Print each answer below its nodes' names. Bytes that are not UTF-8 go out as they came."""
    console = Console(file=stdout, highlight=False, soft_wrap=True)
    for index, answer in enumerate(answers):
        outcome = Outcome(answer.status)
        failure = "" if outcome.ok else " (timed out)" if outcome.timed_out else f" (status {answer.status})"
        title = "\n" * bool(index) + f"{fold(answer.nodes)}{failure}:"
        console.print(Text(title, "bold red" if failure else "bold green"))
        last = b"\n"
        for chunk in answer.output.chunks():
            stdout.buffer.write(shown := _CONTROLS.sub(b"", chunk))
            last = shown[-1:] or last
        stdout.buffer.write(b"" if last == b"\n" else b"\n")
        stdout.buffer.flush()
