"""Root shells on a node. Starting one costs more than most batches do, so over SSH they are kept and used again."""

from collections.abc import Callable
from contextlib import suppress
from shlex import quote

import gevent
from paramiko import Transport

from cluster_setup.engine.batch import Batch


def start_command(with_password: bool) -> str:
    """A command that runs its input, from the line BEGIN on, as root. Before that line, sudo may read a password."""
    shell = quote('while read -r line && [ "$line" != BEGIN ]; do :; done; exec sh')
    sudo = "sudo -H " + ("-S -k -p ''" if with_password else "-n")
    # It always succeeds, because pyinfra answers a failed sudo by prompting for a password.
    return (
        f'if [ "$(id -u)" = 0 ]; then sh -c {shell}; '
        f'else LC_ALL=C {sudo} env SSH_CONNECTION="$SSH_CONNECTION" sh -c {shell}; fi; true'
    )


def opening(password: str) -> str:
    return f"{password}\nBEGIN\n"


class Shell:
    def __init__(self, transport: Transport, password: str) -> None:
        self.channel = transport.open_session()
        self.channel.exec_command(f"sh -c {quote(start_command(bool(password)))}")  # The login's shell may be csh.
        self._unsent = opening(password)

    def run(self, batch: Batch) -> tuple[str, str]:
        """Return what arrives on standard output and standard error, up to the end of the batch or of the shell."""
        text, self._unsent = self._unsent + batch.text(), ""
        with suppress(OSError):  # If sudo has refused, its reason is there to be read.
            self.channel.sendall(text.encode(errors="surrogateescape"))
        errors = gevent.spawn(_read, self.channel.recv_stderr, batch.mark)
        try:
            return _read(self.channel.recv, batch.mark), errors.get()
        finally:
            errors.kill()


def _read(receive: Callable[[int], bytes], mark: str) -> str:
    data, end = bytearray(), f"{mark}\n".encode()
    while not (data.endswith(end) and data.count(end) == 2) and (chunk := receive(1 << 16)):
        data += chunk
    return data.decode(errors="replace")
