"""A root script that runs for as long as it likes, and is heard while it does."""

from collections.abc import Callable
from contextlib import suppress

from paramiko import SSHException, Transport

from cluster_setup.core.remote.batch import PREAMBLE, piped
from cluster_setup.core.remote.shell import RootShell, prelude
from cluster_setup.core.shell import Shell, sh

_LOST = (OSError, EOFError, SSHException)


class Stream:
    def __init__(self, transport: Transport, password: str, text: Shell) -> None:
        """Say nothing to it before it has spoken, or the shell may read that along with the script."""
        self._channel = RootShell(transport, password).channel
        script = sh("{ {preamble}; {run}; exit; } 3<&0\n", preamble=PREAMBLE, run=piped(text))
        self._channel.sendall(f"{prelude(password)}{script}".encode(errors="surrogateescape"))
        self._lines = self._channel.makefile("rb")

    def write(self, data: bytes) -> None:
        try:
            self._channel.sendall(data)
        except _LOST as error:
            raise ConnectionError(error) from None

    def say(self, line: str) -> None:
        with suppress(ConnectionError):  # The loss shows in what is read.
            self.write(f"{line}\n".encode())

    def finish(self) -> None:
        """End its input."""
        with suppress(*_LOST):
            self._channel.shutdown_write()

    def hear(self) -> str:
        """The next line that is not blank, or nothing once the script or the connection has ended."""
        lines = (bytes(line).decode(errors="replace").strip() for line in iter(self._lines.readline, b""))
        return next(filter(None, lines), "")

    def read(self) -> bytes:
        """Return whatever output comes next, or nothing at its end. It cannot be mixed with `hear`."""
        return self._channel.recv(1 << 16)

    def complaint(self) -> str:
        return self._channel.recv_stderr(1 << 16).decode(errors="replace") if self._channel.recv_stderr_ready() else ""

    def copy(self, write: Callable[[bytes], None], errors: bool, is_over: Callable[[], bool]) -> None:
        """Pass on its output or its errors, to their end. Once `is_over`, a second of silence is the end too."""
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
        """For the script itself. What it started may live on."""
        self._channel.recv_exit_status()

    def close(self) -> None:
        with suppress(*_LOST):
            self._channel.close()
