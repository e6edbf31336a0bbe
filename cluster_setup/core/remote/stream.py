"""A root script with no time limit, whose input and output stay open while it runs."""

import secrets
from collections.abc import Callable
from contextlib import suppress

from paramiko import SSHException, Transport

from cluster_setup.core.remote.batch import PREAMBLE
from cluster_setup.core.remote.shell import RootShell, prelude
from cluster_setup.core.shell import Shell, piped, sh

_CONNECTION_LOST = (OSError, EOFError, SSHException)


class Stream:
    """A running script, on an SSH channel of its own."""

    def __init__(self, transport: Transport, password: str, text: Shell) -> None:
        """Start the script, and drop what the login printed before it. If it does not start, the errors are kept."""
        self._channel = RootShell(transport, password).channel
        mark = secrets.token_hex(8)
        script = sh(
            "{ {preamble}; printf {mark} >&2; printf {mark}; {run}; exit; } 3<&0\n",
            preamble=PREAMBLE,
            mark=mark,
            run=piped(text),
        )
        self._channel.sendall(f"{prelude(password)}{script}".encode(errors="surrogateescape"))
        if _skip_past(self._channel.recv, mark):
            _skip_past(self._channel.recv_stderr, mark)
        self._lines = self._channel.makefile("rb")

    def write(self, data: bytes) -> None:
        try:
            self._channel.sendall(data)
        except _CONNECTION_LOST as error:
            raise ConnectionError(error) from None

    def say(self, line: str) -> None:
        """Send a line to the script's input."""
        with suppress(ConnectionError):  # A lost connection shows as the end of the output.
            self.write(f"{line}\n".encode())

    def finish(self) -> None:
        """Close the script's input."""
        with suppress(*_CONNECTION_LOST):
            self._channel.shutdown_write()

    def read_line(self) -> str:
        """Return the next line that is not blank, or "" once the script or the connection has ended."""
        lines = (bytes(line).decode(errors="replace").strip() for line in iter(self._lines.readline, b""))
        return next(filter(None, lines), "")

    def read(self) -> bytes:
        """Return whatever output comes next, or nothing at its end. It cannot be mixed with `read_line`."""
        return self._channel.recv(1 << 16)

    def complaint(self) -> str:
        """Return what has arrived on standard error, without waiting."""
        return self._channel.recv_stderr(1 << 16).decode(errors="replace") if self._channel.recv_stderr_ready() else ""

    def copy(self, write: Callable[[bytes], None], errors: bool, is_over: Callable[[], bool]) -> None:
        """Pass the output, or the errors, to `write` until they end, or until a silent second once `is_over()`."""
        self._channel.settimeout(1)
        receive = self._channel.recv_stderr if errors else self._channel.recv
        while True:
            try:
                if not (chunk := receive(1 << 16)):
                    return
            except TimeoutError:
                if is_over():
                    return
            else:
                write(chunk)

    def wait(self) -> None:
        """Wait for the script to end. What it started may live on."""
        self._channel.recv_exit_status()

    def close(self) -> None:
        with suppress(*_CONNECTION_LOST):
            self._channel.close()


def _skip_past(receive: Callable[[int], bytes], mark: str) -> bool:
    """Read up to the end of `mark`, and no further. Return False if the output ends without it."""
    wanted, recent = mark.encode(), b""
    while recent != wanted and (byte := receive(1)):
        recent = (recent + byte)[-len(wanted) :]
    return recent == wanted
