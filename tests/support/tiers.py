"""Which tests `--ci` runs: the default tier, those marked `every_ci`, and the slow ones whose turn it is."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

TURNS = (
    "cluster/provisioned/test_faults",
    "cluster/provisioned/test_run",
    "cluster/(provisioned/|test_bare)",
    "cluster/accelerators/",
    "cluster/launchers/",
    "cluster/test_(accounting|directory|environments|one_download|rpm)",
    "cluster/test_(in_use|own_mpi|site_software|via_controller)",
    "cluster/test_fault_injection.*failing_disk",
    "cluster/test_fault_injection.*remove",
    "cluster/test_fault_injection",
    "cluster/(releases/test_debian13|test_kill|test_offline_images)",
    "cluster/releases/test_(debian11|unstable)",
    "cluster/releases/test_(bash44|old_host)",
    "vm/test_(ubuntu2204|cloud_image)",
    "cluster/test_(access_rules|closed_sshd|noisy_logins|reported_failures)",
    "cluster/test_(offline|safety|upgrade)|shell/",
    "cluster/test_(eight_nodes|slurm_source)",
    "cluster/test_repetition",
    "bundle/",
    "cluster/test_squashed_homes.*dead_server",
    "cluster/test_squashed_homes",
    "vm/test_kernel_faults.*nfs-dead-server",
    "vm/test_kernel_faults.*nfs-",
    "vm/test_kernel_faults",
    "vm/test_kernel",
    "vm/test_runtimes.*podman",
    "vm/test_runtimes",
    "vm/test_rdma",
    "vagrant/",
    "cluster/shared/",
    "cluster/test_trainers",
    "vm/test_shared.*reboot",
    "vm/test_shared",
    "cluster/survival/test_nodes.*(resumes|too_few)",
    "cluster/survival/test_(nodes|warnings)",
    "cluster/survival/test_hangs.*hung",
    "cluster/survival/test_hangs",
    "cluster/survival/",
    "cluster/test_monitoring",
)
"""Each slow test belongs to the first turn that matches the start of its name. Keep a turn to about 10 minutes."""


def slow_except(every_run, cases):
    """The cases as parameters of a test, of which only those in `every_run` belong to the default tier."""
    return [case if case in every_run else pytest.param(case, marks=pytest.mark.slow) for case in cases]


@cache
def turn():
    """A number that grows by one with each commit. $CI_TURN overrides it."""
    counting = ["git", "rev-list", "--count", "HEAD"]
    return int(os.environ.get("CI_TURN") or subprocess.run(counting, cwd=ROOT, capture_output=True).stdout or 0)


def turn_of(item):
    for number, pattern in enumerate(TURNS):
        if re.match(pattern, item.nodeid.removeprefix("tests/")):
            return number
    raise pytest.UsageError(f"{item.nodeid} is slow, and CI would never run it. Add it to TURNS in {__file__}.")


def runs_in_ci(item):
    always = item.get_closest_marker("every_ci") or not item.get_closest_marker("slow")
    return bool(always) or turn_of(item) == turn() % len(TURNS)
