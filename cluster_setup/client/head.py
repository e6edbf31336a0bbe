"""The cluster's head, as one user reaches it. Every command works by scripts that run there as that user."""

import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cluster_setup.client.description import DESCRIPTION, HEAD, Description
from cluster_setup.client.process import Process, Stream, read_all
from cluster_setup.client.watcher.watcher import IS_INSTALLED, PROGRAM
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import Shell, sh, sh_file, words
from cluster_setup.core.text import excerpt


class Head(ABC):
    user: str
    description: Description

    @abstractmethod
    def ask(self, script: Shell, failure: str) -> str:
        """Run a script and return its output. If it fails, raise an error that begins with `failure`."""

    @abstractmethod
    def submit(self, program: Shell, failure: str) -> str:
        """Like `ask`, but run a whole bash program as the user's login would. A job inherits its environment."""

    @abstractmethod
    def stream(self, script: Shell) -> Stream:
        """Start a script that has no time limit."""

    @abstractmethod
    def in_terminal(self, path: str) -> int:
        """Run a bash script of the head's in this terminal, and return its status."""

    def has_watcher(self) -> bool:
        return bool(self.ask(IS_INSTALLED, ""))

    def acting_for(self, user: str) -> "Head":
        """Return the head as the owner of a job reaches it. Only the administrator can act for another user."""
        if user != self.user:
            raise ClusterSetupError(f"That job is {user}'s. You can only work with your own.")
        return self


class OwnLogin(Head):
    """The head, by the user's own rights: on the head itself, or through the `ssh` command."""

    def __init__(self, ssh: Sequence[str] = ()) -> None:
        """`ssh` is the command that logs in, up to its destination. Without it, this machine is the head."""
        self._ssh = ssh
        answer = self.ask(sh_file(__name__, "introduce.sh", description=DESCRIPTION, head=HEAD), "")
        self.user, _, text = answer.partition("\n")
        described = Description.from_json(text)
        # Only root can hold a job's processes and devices outside Slurm.
        self.description = replace(described, slurm_only=described.slurm)

    def ask(self, script: Shell, failure: str) -> str:
        with closing(self.stream(script)) as process:
            process.finish()
            output = read_all(process)
            if process.wait():
                raise ClusterSetupError(f"{failure}\n{excerpt(process.complaint())}".strip())
        return output

    def submit(self, program: Shell, failure: str) -> str:
        return self.ask(sh("cd; exec bash -c {program}", program=program.quoted), failure)

    def stream(self, script: Shell, errors: Callable[[bytes], None] | None = None) -> Process:
        return Process(self._command("-T", sh("exec sh")), script, errors)

    def in_terminal(self, path: str) -> int:
        return subprocess.call(self._command("-t", words("exec", "bash", path)))

    def has_watcher(self) -> bool:
        """The head's own program need not ask, which would start it a second time."""
        return (not self._ssh and sys.argv[0] == PROGRAM) or super().has_watcher()

    def _command(self, terminal: str, command: Shell) -> list[str]:
        return [self._ssh[0], terminal, *self._ssh[1:], command] if self._ssh else ["sh", "-c", command]


@contextmanager
def own_login(destination: str | None) -> Iterator[OwnLogin]:
    """Yield the head at this SSH destination, or else the head of the cluster that this machine is a node of."""
    if destination is None and Path(DESCRIPTION).exists():
        yield OwnLogin()
        return
    with _one_connection(destination or Path(HEAD).read_text().strip()) as ssh:
        yield OwnLogin(ssh)


@contextmanager
def _one_connection(destination: str) -> Iterator[list[str]]:
    """Yield an ssh command whose uses share a connection, so that a password or a second factor is asked for once."""
    ssh = ["ssh", "-o", "RemoteCommand=none"]
    if "\ncontrolpath " in _quietly("ssh", "-G", "--", destination):  # The user's own may be open already.
        yield [*ssh, "--", destination]
        return
    with TemporaryDirectory() as directory:
        ssh += ["-S", f"{directory}/ssh", "-o", "ControlMaster=auto", "-o", "ControlPersist=60"]
        try:
            yield [*ssh, "-o", "ServerAliveInterval=15", "--", destination]
        finally:
            _quietly(*ssh, "-O", "exit", "--", destination)


def _quietly(*command: str) -> str:
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace").stdout
    except FileNotFoundError:
        raise ClusterSetupError("There is no ssh command on this machine. Install OpenSSH's client.") from None
