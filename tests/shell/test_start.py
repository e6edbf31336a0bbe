"""What the command loads before it can begin, which is a large part of a short run."""

import subprocess
import sys

import pytest

from tests.support.rig import ROOT

PROVISION = "from cluster_setup.cli import process; process.prepare(); import cluster_setup.commands.provision.command"


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import cluster_setup.cli", {"gevent", "paramiko", "pydantic", "pyinfra", "rich"}),
        (
            PROVISION,
            {
                "invoke",
                "yaml",
                "pyinfra_cli",
                "cluster_setup.core.diagnosis.check_run",
                "cluster_setup.core.bundle.web",
            },
        ),
    ],
    ids=["help", "provision"],
)
def test_what_is_not_needed_is_not_loaded(code, unwanted):
    argv = [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"]
    loaded = set(subprocess.check_output(argv, cwd=ROOT, text=True).split())
    assert "cluster_setup.cli" in loaded and not loaded & unwanted
