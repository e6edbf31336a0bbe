"""Root shells on a node. Starting one costs more than most batches do, so over SSH they are kept and used again."""

from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress

import gevent
from paramiko import SSHException, Transport
from pyinfra.api.command import StringCommand
from pyinfra.api.host import Host

from cluster_setup.core.remote.batch import Batch
from cluster_setup.core.shell import Shell, sh, words


def start_command(with_password: bool) -> Shell:
    """Return a command that runs its input as root, from the line BEGIN on. Before that, sudo may read a password."""
    # It always succeeds, because pyinfra answers a failed sudo by prompting for a password.
    return sh(
        'if [ "$(id -u)" = 0 ]; then sh -c {shell}; '
        'else LC_ALL=C sudo -H {options} env SSH_CONNECTION="$SSH_CONNECTION" sh -c {shell}; fi; true',
        shell='while read -r line && [ "$line" != BEGIN ]; do :; done; exec sh',
        options=("-S", "-k", "-p", "") if with_password else "-n",
    )


def prelude(password: str) -> str:
    """Return the input that `start_command` needs before the script."""
    return f"{password}\nBEGIN\n"


class RootShell:
    """A root shell on an SSH channel of its own, which runs one batch after another."""

    def __init__(self, transport: Transport, password: str) -> None:
        # The login's shell may be csh, or have a trap that prints when it ends, so it is replaced.
        command = words("exec", "sh", "-c", start_command(bool(password)).quoted)
        self.channel = transport.open_session()
        self.channel.exec_command(command)
        self._unsent = prelude(password)

    def run(self, batch: Batch) -> tuple[str, str]:
        """Return what arrives on standard output and standard error, up to the end of the batch or of the shell.

        After an exception, close the channel. That ends the readers, whose locks would not survive being interrupted.
        """
        first = bool(self._unsent)
        text, self._unsent = self._unsent + batch.text(), ""
        with suppress(OSError):  # If sudo has refused, its reason is there to be read.
            self.channel.sendall(text.encode(errors="surrogateescape"))
        readers = [gevent.spawn(_read_until, each, batch.end) for each in (self.channel.recv, self.channel.recv_stderr)]
        output, errors = (reader.get() for reader in readers)
        # On a reused shell, text before the mark is not the login's: an earlier batch's processes wrote it.
        return output if first else output[max(output.find(batch.mark), 0) :], errors


def run_by_connector(host: Host, batch: Batch, password: str) -> tuple[str, str]:
    """Run a batch through a pyinfra connector other than SSH, and return its standard output and standard error.

    Such connectors return lines of text. So each stream is encoded whole, for any bytes to survive.
    """
    mark = batch.end
    text = sh(
        """{ echo {mark}; echo {mark} >&2
        { { {batch} } 2>&1 >&3 3>&- | base64 -w0 >&2; } 3>&1 | base64 -w0; echo; echo >&2; }\n""",
        mark=mark,
        batch=batch.text(),
    )
    _, output = host.run_shell_command(StringCommand(start_command(bool(password))), _stdin=prelude(password) + text)

    def decoded(stream: str) -> str:
        before, _, encoded = stream.partition(mark)
        return before + b64decode(encoded + "===").decode(errors="surrogateescape")

    return decoded(output.stdout), decoded(output.stderr)


def _read_until(receive: Callable[[int], bytes], end: str) -> str:
    data, wanted, searched = bytearray(), f"{end}\n".encode(), 0
    with suppress(OSError, EOFError, SSHException):  # The answer is then seen to be cut off.
        while data.find(wanted, searched) < 0 and (chunk := receive(1 << 16)):
            searched = max(0, len(data) - len(wanted))
            data += chunk
    return data.decode(errors="surrogateescape")
