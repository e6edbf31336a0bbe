"""Processes that outlive the command that started them, each with a PID file in the lab's directory."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import sh
from cluster_setup.lab.host import Argument, last_lines, run, script, wait_until
from cluster_setup.lab.plan import Site

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass(frozen=True)
class Daemon:
    """One of a lab's background processes. Its name is also that of its log and its PID file."""

    site: Site
    name: str

    @property
    def log(self) -> Path:
        return self.site.directory / "run" / f"{self.name}.log"

    @property
    def pid_file(self) -> Path:
        return self.log.with_suffix(".pid")

    @property
    def pid(self) -> int | None:
        """The process's id, or None once it has ended, even if another process has that id now."""
        try:
            pid, recorded = self.pid_file.read_text().split()
        except (FileNotFoundError, ValueError):
            return None
        return int(pid) if _fingerprint(int(pid)) == recorded else None

    def start(self, *argv: Argument) -> None:
        self.log.parent.mkdir(exist_ok=True)
        # In a session of its own it survives the terminal, and its children can be ended with it, as a group.
        detach = sh('echo $$; cd /; exec "$@" >>{log} 2>&1', log=self.log)
        pid = int(run("setsid", "--fork", *script(detach, *argv), title=f"Starting the lab's {self.name}"))
        try:
            self.pid_file.write_text(f"{pid} {_fingerprint(pid) or 'ended'}\n")
        except OSError as error:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)  # Without its PID file, `lab down` would never find it.
            raise ClusterSetupError(f"{self.pid_file} could not be written: {error.strerror}.") from None

    def require_running(self) -> None:
        if self.pid is None:
            raise self.failure("has stopped")

    def failure(self, what: str) -> ClusterSetupError:
        """Return an error that says `what` happened to the daemon, with the end of its log."""
        log = self.log.read_text(errors="replace") if self.log.exists() else ""
        return ClusterSetupError(f"The lab's {self.name} {what}. Its last output:\n{last_lines(log)}")

    def stop(self) -> None:
        # Nothing in a lab is worth an orderly shutdown: its files are deleted next.
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            if not wait_until(lambda: self.pid is None, 30):
                raise ClusterSetupError(f"The lab's {self.name} (process {pid}) does not end.")


def stop_all(site: Site) -> None:
    for pid_file in site.directory.glob("run/*.pid"):
        Daemon(site, pid_file.stem).stop()


def _fingerprint(pid: int) -> str | None:
    """Return what tells a live process from any other that has had its PID: the boot's ID and its start time."""
    try:
        # The command name, in parentheses, may hold anything. After it come fields 3 onwards of proc_pid_stat(5).
        fields = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, started = fields[0], fields[19]
    return None if state == "Z" else f"{BOOT_ID.read_text().strip()}/{started}"
