"""The HTML report, as a real browser lays it out."""

import html
import json
import re
import shutil
import subprocess
from itertools import permutations
from xml.etree import ElementTree

import pytest

from cluster_setup.core.report.html import as_html
from cluster_setup.core.report.junit import as_junit
from cluster_setup.core.results import Cell, Finding, JobResult, Link, Report, SmokeResult

HOSTILE = '</pre><script>document.title = "ran"</script><img src=x> "&amp;" \x1b[31m'

# The page allows no script, so a frame around it does the looking.
_OBSERVER = """<iframe src="report.html" width="{width}" height="900" onload="
const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
const colour = (each, name) => getComputedStyle(each)[name].match(/\\d+/g).map(Number);
document.body.textContent = JSON.stringify({{
  title: page.title,
  foreign: all('script, img, link, iframe, [src], [href]').length,
  overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  rows: all('#grid th[scope=row]').map(each => each.innerText),
  failed: all('#grid .failed').map(each => [each.title, colour(each, 'backgroundColor')]),
  evidence: all('article pre').map(each => each.innerText),
  links: all('#links g').map(each => [each.firstElementChild.textContent, colour(each.querySelector('rect'), 'fill')]),
  curves: all('#loss polyline').map(each => [...each.points].map(point => point.y)),
}})"></iframe>"""


def report(size):
    nodes = [f"n{number}" for number in range(1, size + 1)]
    job = JobResult(
        program="mpi",
        env=None,
        launcher="srun",
        nodes=tuple(nodes),
        status="passed",
        losses=(2, 0.5, 0.01),
        latency_us=9,
        bandwidth_mb_s=9,
    )
    return Report(
        findings=[Finding(id="x", nodes=("n2",), cause=HOSTILE, evidence=HOSTILE, fix=HOSTILE, check="speed")],
        checks=[
            Cell(check, node, "failed", HOSTILE) if (check, node) == ("speed", "n2") else Cell(check, node, "passed")
            for check in (*(f"check{number}" for number in range(18)), "speed")
            for node in nodes
        ],
        links=[
            Link(source, target, 50, 10 if source == "n2" else 1000) for source, target in permutations(nodes[:4], 2)
        ],
        smoke=SmokeResult(True, "trainer", (job,)),
    )


def look(tmp_path, report, width):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    (tmp_path / "report.html").write_text(as_html(report, HOSTILE))
    (tmp_path / "observer.html").write_text(_OBSERVER.format(width=width))
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}/profile",
    ]
    offline = ["unshare", "--map-root-user", "--net"]
    argv = [*offline, *browser, "--dump-dom", (tmp_path / "observer.html").as_uri()]
    dom = subprocess.run(argv, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


@pytest.mark.parametrize(
    ("size", "width", "rows"), [(4, 1200, ["n1", "n2", "n3", "n4"]), (200, 400, ["n1, n[3-200]", "n2"])]
)
def test_the_page(tmp_path, size, width, rows):
    seen, text = look(tmp_path, report(size), width), HOSTILE.removesuffix("\x1b[31m")
    assert seen["title"].startswith("Unwell") and seen["foreign"] == 0 and not seen["overflows"]
    assert seen["rows"] == rows
    assert seen["evidence"] == [text, text]
    ((reason, (red, green, _)),) = seen["failed"]
    assert reason == text and red > 3 * green
    assert len(seen["links"]) == 12
    assert all((red > blue) == title.startswith("n2 ") for title, (red, _, blue) in seen["links"])
    (curve,) = seen["curves"]
    assert len(curve) == 3 and curve == sorted(set(curve))  # Downwards, on a screen.


def test_junit_holds_the_same_text():
    root = ElementTree.fromstring(as_junit(report(4)).encode())
    assert (root.get("tests"), root.get("failures")) == ("76", "1")
    assert root.find("*/*[@name='n2']/failure").get("message") == HOSTILE.removesuffix("\x1b[31m")
