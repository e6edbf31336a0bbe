"""The display of a command's progress."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from cluster_setup.core.names import count, fold
from cluster_setup.core.results import Report, has_error


class Progress:
    """Receives a command's progress. This base class shows nothing."""

    @contextmanager
    def stage(self, name: str, report: Report) -> Iterator[None]:
        """Wrap one stage. The changes and findings that `report` gains meanwhile are that stage's."""
        yield

    @contextmanager
    def task(self, node: str, what: str, changes: bool = False) -> Iterator[None]:
        """Wrap one node's task. `changes` says whether the task changes the node."""
        yield

    def announce(self, what: str) -> None:
        """Name the current work, where that is not one node's task."""


class LiveProgress(Progress):
    """Prints a line for each finished stage. On a terminal, it shows below them what each node is doing now."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self._stage, self._started, self._heading = "", 0.0, ""
        self._tasks: dict[str, str] = {}
        self._spinner = Spinner("dots", style="cyan")

    @contextmanager
    def stage(self, name: str, report: Report) -> Iterator[None]:
        self._stage, self._started, self._heading = name, time.monotonic(), ""
        changes, findings = len(report.changes), len(report.findings)
        live = Live(console=self.console, get_renderable=self._render, transient=True, redirect_stdout=False)
        with live if self.console.is_terminal else nullcontext():
            yield
        made, found = report.changes[changes:], report.findings[findings:]
        line = Text.assemble(("✗ ", "red") if has_error(found) else ("✓ ", "green"), f"{name:<12}")
        line.append(f"{time.monotonic() - self._started:6.1f} s", "dim")
        if made:
            nodes = sorted({change.node for change in made}, key=lambda node: (len(node), node))
            line.append(f"  {count(len(made), 'change')} on {fold(nodes)}", "yellow")
        self.console.print(line)

    @contextmanager
    def task(self, node: str, what: str, changes: bool = False) -> Iterator[None]:
        if changes and not self.console.is_terminal:
            self.console.print(Text(f"    {node}: {what}"))
        self._tasks[node] = what
        try:
            yield
        finally:
            del self._tasks[node]

    def announce(self, what: str) -> None:
        self._heading = what
        if not self.console.is_terminal:
            self.console.print(Text(f"    {what}"))

    def _render(self) -> RenderableType:
        nodes = defaultdict(list)
        for node in sorted(self._tasks, key=lambda node: (len(node), node)):
            nodes[self._tasks[node]].append(node)
        self._spinner.update(text=Text(f"{self._stage:<12}{time.monotonic() - self._started:6.1f} s  {self._heading}"))
        lines = (
            Text(f"    {fold(names)}: {what}", "dim", no_wrap=True, overflow="ellipsis")
            for what, names in nodes.items()
        )
        return Group(self._spinner, *lines)
