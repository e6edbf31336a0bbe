"""Which tests `--ci` runs: the default tier, those marked `every_ci`, and the slow ones whose turn it is."""

import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

every_ci = pytest.mark.every_ci

TURNS = (
    ("cluster/provisioned/test_faults.py",),
    ("cluster/provisioned/", "cluster/test_bare.py"),
)
"""Each slow test belongs to the first turn that has the start of its path. A turn's tests take about ten minutes."""


@cache
def turn():
    """A number that grows by one with each commit. $CI_TURN overrides it."""
    counting = ["git", "rev-list", "--count", "HEAD"]
    return int(os.environ.get("CI_TURN") or subprocess.run(counting, cwd=ROOT, capture_output=True).stdout or 0)


def turn_of(path):
    name = str(path.relative_to(ROOT / "tests"))
    for number, starts in enumerate(TURNS):
        if name.startswith(starts):
            return number
    raise pytest.UsageError(f"{name} has slow tests that CI would never run. Add it to TURNS in {__file__}.")


def runs_in_ci(item):
    always = item.get_closest_marker("every_ci") or not item.get_closest_marker("slow")
    return bool(always) or turn_of(item.path) == turn() % len(TURNS)
