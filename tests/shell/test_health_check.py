"""The health check's verdict on a directory. It runs in a mount namespace, on a small file system of its own."""

import os
import re
import subprocess

import pytest

from cluster_setup.features.slurm.resources import HEALTH_CHECK
from tests.support.surveys import survey, text

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount, and act as another user")


@pytest.mark.parametrize(
    ("options", "tolerated", "verdict"),
    [
        ("size=20m", "", ""),
        ("size=5m", "", "/mnt has less than 10 MB free"),
        ("nr_inodes=50", "", "/mnt has run out of inodes"),
        ("ro", "Permission denied", "nobody cannot write to /mnt: Read-only file system"),
        ("mode=755", "", "nobody cannot write to /mnt: Permission denied"),
        ("mode=700", "", "nobody cannot write to /mnt: Permission denied"),
        ("mode=755", "Permission denied", ""),
        ("mode=700", "Permission denied", ""),
    ],
)
def test_a_directory_is_judged_and_left_empty(options, tolerated, verdict):
    program = text(survey(health_check=True), "n2", "slurm", HEALTH_CHECK)
    one_check = f"checks() {{ check /mnt writable /mnt nobody 10 '{tolerated}'; }}\n"
    program = re.sub(r"(?s)checks\(\) \{\n.*?\n\}\n", one_check, program)
    script = (
        'mount -t tmpfs none /run && mount -t tmpfs -o "$0" none /mnt && bash -c "$1" - --examine; echo $?; ls -A /mnt'
    )
    done = subprocess.run(["unshare", "--mount", "sh", "-c", script, options, program], capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.stderr) == ([verdict, "1"] if verdict else ["0"], "")
