"""What other features contribute to the check `daemons`."""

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
    """The directory in which it writes UNIT.log, if it logs to a file as well as to the journal."""
    explain: Callable[[CheckRun, "Daemon", str], Symptom | None] = lambda run, daemon, log: None
    """Looks in the errors that it has logged for a cause which only this daemon has."""


DAEMONS: Hook[CheckRun, Daemon] = Hook()
"""The services that must run."""
