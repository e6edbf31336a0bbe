"""One node, as root."""

import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import gevent
from gevent.lock import BoundedSemaphore
from paramiko import SSHClient, SSHException, Transport
from pyinfra.api.command import StringCommand
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.host import Host
from pyinfra.connectors.ssh import SSHConnector
from tenacity import retry, retry_if_exception, stop_after_attempt, stop_after_delay, wait_random

from cluster_setup.core.remote import host_keys
from cluster_setup.core.remote.batch import Batch, Outcome, Script, Together
from cluster_setup.core.remote.failures import PROVISION_AGAIN, NodeError, sudo_unusable, unreachable
from cluster_setup.core.remote.shell import RootShell, run_by_connector
from cluster_setup.core.remote.stream import Stream
from cluster_setup.core.shell import Shell, lines, sh

if TYPE_CHECKING:
    from cluster_setup.core.remote.fleet import Fleet

_CONNECTION_ERRORS = (PyinfraError, SSHException, OSError, EOFError)
_SILENCE_LIMIT_MS = 60_000


# A busy sshd drops new connections at random (MaxStartups). A refusal or a time-out is not worth repeating.
_retry_when_dropped = retry(
    retry=retry_if_exception(lambda error: "banner" in str(error) or "EOF" in str(error)),
    stop=stop_after_attempt(3) | stop_after_delay(5),
    wait=wait_random(0.2, 1),
    reraise=True,
)


def _transport(sock: socket.socket, **options: Any) -> Transport:
    transport = Transport(sock, **options)
    if isinstance(sock, socket.socket):  # Not through a jump host or a proxy command.
        sock.settimeout(2)  # paramiko would wake ten times a second for each idle connection.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Before the handshake, which would stall without.
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _SILENCE_LIMIT_MS)
    return transport


class Remote:
    def __init__(self, name: str, host: Host, fleet: "Fleet") -> None:
        self.name, self.host, self.fleet = name, host, fleet
        self.stray_text = ""
        self.has_tunnel = False
        self._idle: list[RootShell] = []
        self._channels = BoundedSemaphore(4)  # sshd allows ten on a connection (MaxSessions).

    def connect(self, accept_new_key: bool = False) -> None:
        if isinstance(connector := self.host.connector, SSHConnector):
            given = connector.data["ssh_paramiko_connect_kwargs"] or {}
            connector.data["ssh_paramiko_connect_kwargs"] = {"transport_factory": _transport, **given}
        try:
            _retry_when_dropped(self.host.connect)(show_errors=False, raise_exceptions=True)
        except _CONNECTION_ERRORS as error:
            if not (accept_new_key and (changed := host_keys.changed(error, self._client))):
                raise self._unreachable(error) from None
            changed.accept()
            self.connect()
            return
        if transport := self._client and self._client.get_transport():
            transport.set_keepalive(15)
            if self.fleet.tunnel:
                self.has_tunnel = self.fleet.tunnel.open(transport)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def accepts_new_login(self) -> bool:
        """Try a second connection, leaving the first one open."""
        if not self._client:
            return True
        connector = SSHConnector(self.host.state, self.host)
        for _ in range(5):
            with suppress(*_CONNECTION_ERRORS):
                connector.connect()
                with connector.client:  # type: ignore[union-attr]
                    return connector.run_shell_command(StringCommand("true"), _timeout=30)[0]
            gevent.sleep(1)
        return False

    def reboot(self, patience: int = 1200) -> None:
        """Return when it is back, which takes a server with many cards several minutes."""
        boot_id = sh("cat /proc/sys/kernel/random/boot_id")
        # By a timer, so that the answer arrives before the connection is cut.
        timer = sh("systemd-run --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot")
        old = self.check(lines(boot_id, timer))
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            self.close()
            self.host.connector.disconnect()  # It forgets its SFTP session.
            self.host.connected, self._idle = False, []
            gevent.sleep(3)
            with suppress(NodeError):
                self.connect()
                now = self.check(lines(boot_id, sh("systemctl is-system-running || true"))).split()
                if now[0] != old.split()[0] and now[-1] in ("running", "degraded"):
                    return
        fix = "Look at its console, and provision again when it is up."
        raise NodeError(f"it was rebooted, and is not back after {patience} s", fix=fix, id="unreachable")

    def batch(self, scripts: Sequence[Script]) -> list[Outcome]:
        """Run the scripts one after another, in one round trip."""
        if not scripts:
            return []
        batch = Batch(scripts, self.fleet.timeout_scale)
        try:
            with self._channels, gevent.Timeout(batch.timeout, TimeoutError("no answer in time")):
                stdout, stderr = self._send(batch)
        except _CONNECTION_ERRORS as error:
            raise self._unreachable(error) from None
        self.stray_text = self.stray_text or batch.stray_text(stdout)
        outcomes = batch.outcomes(stdout, stderr)
        if outcomes is None:
            if batch.mark not in stdout and "sudo" in stderr:
                raise sudo_unusable(stderr)
            raise self._unreachable("the answer was cut off" if batch.mark in stdout else stdout + stderr)
        return outcomes

    def read(self, scripts: Sequence[Script]) -> list[Outcome]:
        """`batch`, for scripts that only read. Most of a short script's cost is its own shell and time limit.

        So each user's are tried under one, and only those that then fail or are not reached are run by themselves.
        What a job user reads is in its home. If that hangs, they all would, so they get one more try together.
        """
        groups = [Together(user, scripts) for user in dict.fromkeys(script.user for script in scripts)]
        found: dict[Script, Outcome] = {}
        for group, outcome in zip(groups, self.batch([group.script for group in groups]), strict=True):
            if outcome.timed_out and group.script.user != "root":
                (outcome,) = self.batch([replace(group.script, timeout=2 * group.script.timeout)])
                found |= {each: replace(outcome, stdout="") for each in group.members if outcome.timed_out}
            found |= group.successes(outcome)
        rest = [script for script in scripts if script not in found]
        found.update(zip(rest, self.batch(rest), strict=True))
        return [found[script] for script in scripts]

    def _send(self, batch: Batch) -> tuple[str, str]:
        password, transport = self._password, self._client and self._client.get_transport()
        if not transport:
            return run_by_connector(self.host, batch, password)
        self._idle = [shell for shell in self._idle if not shell.channel.exit_status_ready()]
        shell = self._idle.pop() if self._idle else RootShell(transport, password)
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
        """Run a script, and return its output or raise."""
        outcome = self.run(text, timeout, user)
        if not outcome.ok:
            raise NodeError(f"a command ended with status {outcome.status}", outcome.complaint, fix)
        return outcome.stdout

    @property
    def has_streams(self) -> bool:
        return self._client is not None

    def stream(self, text: Shell) -> Stream:
        if not (transport := self._client and self._client.get_transport()):
            raise NodeError("a job can be watched only over SSH", fix="Reach it by SSH, or use --print or --detach.")
        try:
            return Stream(transport, self._password, text)
        except _CONNECTION_ERRORS as error:
            raise self._unreachable(error) from None

    def upload(self, source: Path | IO[bytes], target: str) -> None:
        """Stream a controller file to `target`, in a directory of ours."""
        staging = f"{target}.upload"
        clear = sh("remove_tree {staging}", staging=staging)
        self.check(lines(clear, sh('install -d -m 700 -o "${SUDO_USER:-root}" {staging}', staging=staging)))
        try:
            self.host.put_file(str(source) if isinstance(source, Path) else source, f"{staging}/file")
            self.check(sh("install -m 644 {staging}/file {target}", staging=staging, target=target), timeout=600)
        except _CONNECTION_ERRORS as error:
            raise NodeError(
                f"{source if isinstance(source, Path) else source.name} could not be uploaded", str(error)
            ) from None
        finally:
            self.run(clear)

    @property
    def _password(self) -> str:
        return self.host.data.get("_sudo_password") or self.host.state.config.SUDO_PASSWORD or ""

    @property
    def _client(self) -> SSHClient | None:
        return self.host.connector.client if isinstance(self.host.connector, SSHConnector) else None

    def _unreachable(self, error: object) -> NodeError:
        return unreachable(self.name, error, self._client)
