"""The connection to one node, over which scripts run as root."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

import gevent
from gevent.lock import BoundedSemaphore
from paramiko import SSHClient, SSHException, Transport
from pyinfra.api.command import StringCommand
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.host import Host
from pyinfra.connectors.ssh import SSHConnector
from tenacity import retry, retry_if_exception, stop_after_attempt, stop_after_delay, wait_random

from cluster_setup.core.remote import host_keys, patches
from cluster_setup.core.remote.batch import Batch, MergedScripts, Outcome, Script
from cluster_setup.core.remote.failures import (
    PROVISION_AGAIN,
    NodeError,
    large_packets_lost,
    sudo_unusable,
    unreachable,
)
from cluster_setup.core.remote.shell import RootShell, run_by_connector
from cluster_setup.core.remote.stream import Stream
from cluster_setup.core.remote.upload import upload
from cluster_setup.core.shell import Shell, lines, sh

if TYPE_CHECKING:
    from cluster_setup.core.remote.fleet import Fleet

_CONNECTION_ERRORS = (PyinfraError, SSHException, OSError, EOFError)
_NO_ANSWER = "the node did not answer in time"
_LOGIN_SECONDS = 60

# A busy sshd drops new connections at random (MaxStartups). A refusal or a time-out is not worth repeating.
_retry_when_dropped = retry(
    retry=retry_if_exception(lambda error: "banner" in str(error) or "EOF" in str(error)),
    stop=stop_after_attempt(3) | stop_after_delay(5),
    wait=wait_random(0.2, 1),
    reraise=True,
)


class Remote:
    """One node's connection. Its methods raise `NodeError` if the node cannot be reached."""

    def __init__(self, name: str, host: Host, fleet: "Fleet") -> None:
        self.name, self.host, self.fleet = name, host, fleet
        self.stray_text = ""
        """What the login shell prints unasked."""
        self.has_tunnel = False
        self._idle: list[RootShell] = []
        self._channels = BoundedSemaphore(4)  # sshd allows ten on a connection (MaxSessions).

    def connect(self, accept_new_key: bool = False) -> None:
        """Log in. With `accept_new_key`, a changed host key replaces the one on record."""
        patches.tune_socket(self.host)
        try:
            _retry_when_dropped(patches.connect)(self.host)
        except _CONNECTION_ERRORS as error:
            if not (accept_new_key and (changed := host_keys.changed_key(error, self._client))):
                raise self._unreachable(error) from None
            changed.accept()
            self.connect()
            return
        if transport := self._transport:
            transport.set_keepalive(15)
            if self.fleet.tunnel:
                self.has_tunnel = self.fleet.tunnel.open(transport)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def accepts_new_login(self) -> bool:
        """Return whether a second login succeeds. The first connection stays open."""
        if not self._client:
            return True
        for _ in range(5):
            if self._answers_new_login(30):
                return True
            gevent.sleep(1)
        return False

    def _answers_new_login(self, seconds: int, padding: int = 0) -> bool:
        """Return whether a command, made longer by `padding` bytes, runs in time on a login of its own."""
        connector = SSHConnector(self.host.state, self.host)
        with suppress(*_CONNECTION_ERRORS):
            connector.connect()
            with connector.client, gevent.Timeout(seconds, TimeoutError):  # type: ignore[union-attr]
                return connector.run_shell_command(StringCommand("true", "x" * padding))[0]
        return False

    def _loses_large_packets(self) -> bool:
        """Return whether the connection has died because large packets are lost. A login needs only small ones."""
        has_died = self._transport is not None and not self._transport.is_active()
        return has_died and self._answers_new_login(10) and not self._answers_new_login(10, padding=20_000)

    def reboot(self, timeout: int = 1200) -> None:
        """Reboot the node and wait until it is back, which takes a server with many cards several minutes."""
        boot_id = sh("cat /proc/sys/kernel/random/boot_id")
        # By a timer, so that the answer arrives before the connection is cut.
        timer = sh("systemd-run --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot")
        before = self.check(lines(boot_id, timer))
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            self.close()
            self.host.disconnect()  # pyinfra forgets its SFTP session, and will connect again.
            self._idle = []
            gevent.sleep(3)
            with suppress(NodeError):
                self.connect()
                after = self.check(lines(boot_id, sh("systemctl is-system-running || true"))).split()
                if after[0] != before.split()[0] and after[-1] in ("running", "degraded"):
                    return
        fix = "Look at the node's console, and provision again when the node is up."
        raise NodeError(f"the node is not back {timeout} s after its reboot", fix=fix, id="unreachable")

    def batch(self, scripts: Sequence[Script]) -> list[Outcome]:
        """Run the scripts one after another, in one round trip."""
        if not scripts:
            return []
        batch = Batch(scripts, self.fleet.timeout_scale)
        try:
            with self._channels, gevent.Timeout(batch.timeout, TimeoutError(_NO_ANSWER)):
                stdout, stderr = self._send(batch)
        except _CONNECTION_ERRORS as error:
            raise self._unreachable(error) from None
        self.stray_text = self.stray_text or batch.stray_text(stdout)
        outcomes = batch.outcomes(stdout, stderr)
        if outcomes is None:
            if batch.mark not in stdout and (refusal := sudo_unusable(stderr)):
                raise refusal
            if not stdout + stderr and self._loses_large_packets():
                raise large_packets_lost()
            raise self._unreachable("the node's answer was cut off" if batch.mark in stdout else stdout + stderr)
        return outcomes

    def read(self, scripts: Sequence[Script]) -> list[Outcome]:
        """Run scripts that only read, and so may run twice, more cheaply than `batch` does.

        Most of a short script's cost is its own shell and time limit. So each user's scripts share one, and only those
        that fail or are not reached are then run by themselves. A job user's scripts all read its home, and would all
        hang with it, so after a time-out they get just one more try, together.
        """
        groups = [MergedScripts(user, scripts) for user in dict.fromkeys(script.user for script in scripts)]
        found: dict[Script, Outcome] = {}
        for group, outcome in zip(groups, self.batch([group.script for group in groups]), strict=True):
            if outcome.timed_out and group.script.user != "root":
                (outcome,) = self.batch([replace(group.script, timeout=2 * group.script.timeout)])
                found |= {script: replace(outcome, stdout="") for script in group.members if outcome.timed_out}
            found |= group.successes(outcome)
        rest = [script for script in scripts if script not in found]
        found.update(zip(rest, self.batch(rest), strict=True))
        return [found[script] for script in scripts]

    def _send(self, batch: Batch) -> tuple[str, str]:
        if not (transport := self._transport):
            return run_by_connector(self.host, batch, self._sudo_password)
        self._idle = [shell for shell in self._idle if not shell.channel.exit_status_ready()]
        shell = self._idle.pop() if self._idle else RootShell(transport, self._sudo_password)
        try:
            answer = shell.run(batch)
        except BaseException:
            shell.channel.close()
            raise
        self._idle.append(shell)
        return answer

    def run(self, text: Shell, timeout: int = 60, user: str = "root") -> Outcome:
        return self.batch([Script(text, timeout, user)])[0]

    def check(self, text: Shell, timeout: int = 60, user: str = "root", fix: str = PROVISION_AGAIN) -> str:
        """Run a script and return its output. If it fails, raise a `NodeError` that has this `fix`."""
        outcome = self.run(text, timeout, user)
        if not outcome.ok:
            raise NodeError(f"a command ended with status {outcome.status}", outcome.complaint, fix)
        return outcome.stdout

    @property
    def has_streams(self) -> bool:
        """Whether `stream` works, which it does only over SSH."""
        return self._client is not None

    def stream(self, text: Shell) -> Stream:
        """Start a root script that has no time limit."""
        if not (transport := self._transport):
            fix = "Reach the node by SSH, or use --print or --detach."
            raise NodeError("a job can be watched only over SSH", fix=fix)
        try:
            with gevent.Timeout(_LOGIN_SECONDS * self.fleet.timeout_scale, TimeoutError(_NO_ANSWER)):
                return Stream(transport, self._sudo_password, text)
        except _CONNECTION_ERRORS as error:
            raise self._unreachable(error) from None

    def upload(self, source: Path | IO[bytes], target: str) -> None:
        """Stream a controller file to `target`, in a directory of ours."""
        try:
            upload(self, source, target)
        except _CONNECTION_ERRORS as error:
            name = source if isinstance(source, Path) else source.name
            raise NodeError(f"{name} could not be uploaded", str(error)) from None

    @property
    def _sudo_password(self) -> str:
        return self.host.data.get("_sudo_password") or self.host.state.config.SUDO_PASSWORD or ""

    @property
    def _client(self) -> SSHClient | None:
        return self.host.connector.client if isinstance(self.host.connector, SSHConnector) else None

    @property
    def _transport(self) -> Transport | None:
        return self._client.get_transport() if self._client else None

    def _unreachable(self, error: object) -> NodeError:
        return unreachable(self.name, error, self._client)
