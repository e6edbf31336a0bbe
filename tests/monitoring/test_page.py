"""`status --html`, from a real Prometheus with three days of made-up metrics to a real browser."""

import socket
import subprocess
import time
from types import SimpleNamespace

import pytest

from cluster_setup.client import monitoring
from cluster_setup.client.head import OwnLogin
from cluster_setup.client.monitoring import SCRAPE_SECONDS
from cluster_setup.client.monitoring.page import write_page
from cluster_setup.client.status import NodeStatus, Status
from cluster_setup.core.errors import ClusterSetupError
from tests.support.browser import HOSTILE, look

HOUR = 3600
# Each series, its value, and from how many hours ago until how many.
SERIES = (
    ("cluster_slurm_devices", 'node="n1"', 8, [(72, 10), (8, 0)]),
    ("cluster_slurm_held_devices", 'node="n1"', 2, [(72, 10), (8, 0)]),
    ("cluster_user_devices", 'user="ana"', 2, [(50, 40), (6, 1)]),
    ("cluster_user_processors", 'user="ben"', 10, [(3, 1)]),
    ("cluster:user_device_use:ratio", 'user="ana"', 0.5, [(6, 1)]),
)
STATUS = Status([NodeStatus(name="n1", state="drained", reason=HOSTILE)], [], [])
_LOOK = """
  lack: page.getElementById('lack').innerText,
  tables: Object.fromEntries(all('table').map(t => [t.id, [...t.rows].map(r => [...r.cells].map(c => c.innerText))])),
  titles: all('#week figcaption').map(each => each.innerText),
  lines: all('#day polyline').map(each => [each.classList[0], each.getBBox().y, each.getBBox().width]),
"""


class Here(OwnLogin):
    def __init__(self):
        self._ssh, self.description = (), SimpleNamespace(head="n1")


@pytest.fixture
def port(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        free = server.getsockname()[1]
    monkeypatch.setattr(monitoring, "PROMETHEUS_PORT", free)
    return free


@pytest.fixture
def prometheus(programs, tmp_path, port):
    now = int(time.time())
    samples = (
        f"{name}{{{labels}}} {value} {second}\n"
        for name, labels, value, spans in SERIES
        for first, last in spans
        for second in range(now - first * HOUR, now - last * HOUR, SCRAPE_SECONDS)
    )
    (tmp_path / "samples").write_text(f"{''.join(samples)}# EOF\n")
    (tmp_path / "prometheus.yml").touch()
    load = ("tsdb", "create-blocks-from", "--max-block-duration=100h", "openmetrics", "samples", "data")
    subprocess.run([programs / "promtool", *load], cwd=tmp_path, check=True, capture_output=True)
    options = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}")
    with subprocess.Popen([programs / "prometheus", *options], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as it:
        assert any("ready to receive" in line for line in it.stderr)
        yield
        it.terminate()


@pytest.mark.parametrize("width", [1200, 400])
def test_the_page_has_plots_and_use_by_user(prometheus, tmp_path, width):
    path = tmp_path / "status.html"
    assert write_page(path, Here(), STATUS) == f"Wrote {path}."
    seen = look(tmp_path, path.read_text(), width, _LOOK)
    assert (seen["title"], seen["foreign"], seen["overflows"], seen["lack"]) == ("The cluster of n1", 0, False, "")
    assert seen["tables"]["nodes"][1][-1] == HOSTILE.removesuffix(" \x1b[31m")
    assert seen["tables"]["day-users"][1:] == [["ana", "10.0", "50%", "0.0"], ["ben", "0.0", "-", "20.0"]]
    assert seen["tables"]["week-users"][1][:2] == ["ana", "30.0"]
    assert seen["titles"] == ["Devices installed held"]
    (_, installed, before), (_, _, after), (_, held, _), _ = seen["lines"]  # Two hours are missing from each.
    assert installed < held and before / after == pytest.approx(14 / 8, rel=0.05)


def test_without_prometheus_the_page_shows_the_present_and_says_why(port, tmp_path):
    path = tmp_path / "status.html"
    assert "`monitoring: true`" in write_page(path, Here(), STATUS)
    seen = look(tmp_path, path.read_text(), 1200, _LOOK)
    assert "no plots" in seen["lack"] and list(seen["tables"]) == ["nodes", "jobs", "shares"]


def test_a_path_that_cannot_be_written_is_an_error(port, tmp_path):
    with pytest.raises(ClusterSetupError, match="cannot be written: No such file"):
        write_page(tmp_path / "missing/status.html", Here(), STATUS)
