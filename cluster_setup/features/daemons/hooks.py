"""What other features tell the check daemons."""

from collections.abc import Callable
from dataclasses import dataclass

from cluster_setup.core.diagnosis.check import Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.hooks import Hook


@dataclass(frozen=True)
class Daemon:
    """A service that must run on one node."""

    node: str
    unit: str
    port: int | None = None
    """The TCP port that it listens on."""
    log_directory: str = ""
    """Where it writes UNIT.log, beside the journal."""
    explain: Callable[[CheckRun, "Daemon", str], Symptom | None] = lambda run, daemon, log: None
    """Looks in the errors that it has logged for a cause which only this daemon has."""


DAEMONS: Hook[CheckRun, Daemon] = Hook()
