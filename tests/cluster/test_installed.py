"""The main job, by a copy of the tool that is installed outside the checkout."""

import subprocess
import sys

import pytest

from tests.support import journey
from tests.support.rig import ROOT, rig


@pytest.fixture(scope="module")
def cluster():
    with rig("installed", lambda: {"users": {}}, nodes=2) as cluster:
        yield cluster


def wheel(directory):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", directory, ROOT], check=True)
    return next(directory.glob("*.whl"))


def git_url(directory):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_provisions_and_trains_as_root(cluster, source, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "-q", source(tmp_path)], check=True)
    report = cluster.controller(tmp_path / "venv/bin/cluster-setup", "provision", cluster.inventory, "--json").json
    journey.assert_trained(report, 2, programs=["mpi"])
    assert report["smoke"]["user"] == "root"
