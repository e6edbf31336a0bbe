"""A run's log on the controller. It is written as the run goes, so a killed run leaves one too."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from cluster_setup.core.report.progress import Progress
from cluster_setup.core.report.terminal import describe, job_line
from cluster_setup.core.results import Report
from cluster_setup.core.shell import words

_LOGS_KEPT = 200


class LoggedProgress(Progress):
    """Passes progress on to `inner`, and writes it to a log too.

    A failure to write is ignored: a full disk or a read-only home is no reason to leave a cluster half changed.
    """

    def __init__(self, inner: Progress, path: Path) -> None:
        self._inner, self.path = inner, path
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            for old in sorted(path.parent.glob("*.log"))[: 1 - _LOGS_KEPT]:
                old.unlink()
        self.write(words("cluster-setup", sys.argv[1:]))

    def write(self, text: str) -> None:
        with suppress(OSError), self.path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{datetime.now().astimezone():%F %T %z} {text}\n")

    @contextmanager
    def stage(self, name: str, report: Report) -> Iterator[None]:
        self.write(name)
        with self._inner.stage(name, report):
            yield

    @contextmanager
    def task(self, node: str, what: str, changes: bool = False) -> Iterator[None]:
        if changes:
            self.write(f"    {node}: {what}")
        with self._inner.task(node, what, changes):
            yield

    def announce(self, what: str) -> None:
        self.write(f"    {what}")
        self._inner.announce(what)

    def conclude(self, report: Report) -> None:
        """Log the run's smoke jobs, findings, notes and result."""
        for line in (*map(job_line, report.smoke.jobs if report.smoke else ()), *map(describe, report.findings)):
            self.write(line.plain)
        for note in report.notes:
            self.write(f"Note: {note}")
        self.write("Done." if report.ok else "Failed.")
