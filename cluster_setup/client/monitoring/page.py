"""`status --html`: one page that loads nothing and runs nothing."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

from cluster_setup.client.head import Head
from cluster_setup.client.monitoring import past
from cluster_setup.client.monitoring.past import Period, Use
from cluster_setup.client.monitoring.plot import plot
from cluster_setup.client.status import Status
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.text import printable
from cluster_setup.core.whole_file import replacing


def write_page(path: Path, head: Head, found: Status) -> str:
    """Write the page, and return what to tell the user. Without Prometheus it shows only the present."""
    try:
        periods, lack = past.ask(head), ""
    except ClusterSetupError as error:
        periods, lack = {}, f"The page has no plots. {str(error).splitlines()[0]}"
    try:
        with replacing(path) as file:
            file.write(page(head.description.head, found, periods, lack).encode())
    except OSError as error:
        raise ClusterSetupError(f"{path} cannot be written: {error.strerror}.") from None
    return f"Wrote {path}. {lack}".strip()


def page(name: str, found: Status, periods: Mapping[str, Period], lack: str = "") -> str:
    parts = [f"<h2>{title.title()}</h2>{_table(title, rows)}" for title, rows in found.tables().items()]
    for title, period in periods.items():
        plots = "".join(plot(each, curves, period.start, period.end) for each, curves in period.plots.items())
        parts.append(f'<h2>The last {title}</h2><div class="plots" id="{title}">{plots}</div>')
        parts.append(_table(f"{title}-users", _use_rows(period.uses)))
    template = Template((files("cluster_setup.client") / "monitoring/page.html").read_text("utf-8"))
    now = time.strftime("%Y-%m-%d %H:%M %Z")
    return template.substitute(name=escape(name), time=escape(now), lack=escape(lack), body="\n".join(parts))


def _use_rows(uses: Mapping[str, Use]) -> Iterator[Sequence[object]]:
    yield (
        ("USER", "DEVICE HOURS", "DEVICES BUSY", "PROCESSOR HOURS")
        if uses
        else ("No job has run for long enough to be counted.",)
    )
    for user, use in sorted(uses.items(), key=lambda each: (-each[1].device_hours, -each[1].processor_hours)):
        busy = "-" if use.busy is None else f"{use.busy:.0%}"
        yield user, f"{use.device_hours:,.1f}", busy, f"{use.processor_hours:,.1f}"


def _table(id: str, rows: Iterable[Sequence[object]]) -> str:
    def row(cells: Sequence[object], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(printable(str(cell)))}</{tag}>' for cell in cells)}</tr>"

    text = "".join(row(cells, "td" if number else "th") for number, cells in enumerate(rows))
    return f'<div class="wide"><table id="{id}">{text}</table></div>'
