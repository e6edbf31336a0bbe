"""Which tests `--ci` runs: the default tier, those marked `every_ci`, and the slow ones whose turn it is."""

import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

TURNS = (
    ("cluster/provisioned/test_faults.py",),
    ("cluster/provisioned/", "cluster/test_bare.py"),
    ("cluster/accelerators/",),
    ("cluster/launchers/",),
    ("cluster/test_accounting.py", "cluster/test_directory.py", "cluster/test_environments.py", "cluster/test_rpm.py"),
    ("cluster/test_in_use.py", "cluster/test_own_mpi.py", "cluster/test_site_software.py", "cluster/test_via_"),
    ("cluster/test_fault_injection.py",),
    ("cluster/test_debian13.py", "cluster/test_kill.py", "cluster/test_offline_images.py"),
    ("cluster/test_upgrade.py", "shell/"),
    ("cluster/test_eight_nodes.py", "cluster/test_slurm_source.py"),
    ("cluster/test_repetition.py",),
    ("bundle/",),
    ("cluster/test_squashed_homes.py",),
    ("vm/test_kernel.py",),
    ("vm/test_kernel_faults.py",),
    ("vm/test_runtimes.py",),
    ("vm/test_rdma.py",),
    ("vagrant/",),
)
"""Each slow test belongs to the first turn that has the start of its path."""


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
