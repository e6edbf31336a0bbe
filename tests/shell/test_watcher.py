"""The watcher around real processes on this machine, with the real py-spy."""

import os
import re
import subprocess
import sys
import time
from importlib.metadata import version

import pytest

from cluster_setup.client import endings
from cluster_setup.client.launchers import wrapper_files
from cluster_setup.client.watcher import watcher
from cluster_setup.client.watcher.directory import Directory
from cluster_setup.features.recovery import py_spy
from tests.support.local_node import needs_root, program
from tests.support.rig import ROOT


@pytest.fixture
def watched(watch, tmp_path):
    """Runs Python text as a job of one rank."""

    def run(source, **policy):
        (tmp_path / "train.py").write_text(source)
        return watch(sys.executable, "train.py", **policy)

    return run


def supervise(directory, rank, under=()):
    """Runs shell text as rank 0, beside the directory's program `sampler` if there is one. Returns the status."""
    (directory / "supervise.pl").write_text(wrapper_files()["supervise.pl"])
    environment = {"PATH": os.environ["PATH"], "RANK": "0", "CLUSTER_SETUP_ATTEMPT": "0"}
    argv = [*under, "perl", "supervise.pl", "", ".", "./sampler", "", "sh", "-c", rank]
    return subprocess.run(argv, cwd=directory, env=environment).returncode


def test_a_deadlock_is_found_at_its_line_and_the_next_attempt_knows_its_number(watched):
    source = """import os, threading
if os.environ["CLUSTER_SETUP_ATTEMPT"] == "0":
    threading.Event().wait()
print("well")"""
    done, (hang,) = watched(source, retries=1, hang_after=5)
    assert (done.returncode, done.stdout, hang.kind, hang.where) == (0, "well\n", "hang", "train.py:3")


def test_a_job_that_ends_well_leaves_nothing(watched, tmp_path):
    done, _ = watched("print('well')")
    assert (done.returncode, done.stdout, done.stderr) == (0, "well\n", "") and not (tmp_path / "watch").exists()


def test_without_a_watcher_the_job_runs_once_and_keeps_its_status(watched, monkeypatch):
    monkeypatch.setattr(watcher, "PROGRAM", "/bin/false")
    done, _ = watched("print('ran'); exit(7)", retries=3)
    assert (done.returncode, done.stdout) == (7, "ran\n")


@needs_root
@pytest.mark.slow
@pytest.mark.parametrize("kills", [0, 1])
def test_a_kill_for_memory_counts_though_the_rank_takes_long_to_end(tmp_path, kills):
    """The kernel's count is a file here. tests/vm has a real kill."""
    (tmp_path / "vmstat").write_text("oom_kill 7\n")
    rank = f"sleep 1; echo oom_kill {7 + kills} > vmstat; sleep 12; kill -9 $$"
    supervise(tmp_path, rank, under=["unshare", "-m", "sh", "-c", 'mount --bind vmstat /proc/vmstat && "$@"', "sh"])
    assert [(end.status, end.lacked_memory) for end in Directory(str(tmp_path)).ends(0)] == [(137, bool(kills))]


@pytest.mark.parametrize("has_own", [True, False])
def test_the_users_sitecustomize_still_runs(tmp_path, has_own):
    for name in ("ours", "own"):
        (tmp_path / name).mkdir()
    (tmp_path / "ours/sitecustomize.py").write_text(wrapper_files()["sitecustomize.py"])
    if has_own:
        (tmp_path / "own/sitecustomize.py").write_text("print('own')")
    environment = {"PYTHONPATH": f"{tmp_path}/ours:{tmp_path}/own", "CLUSTER_SETUP_SUPERVISOR": "1"}
    done = subprocess.run([sys.executable, "-c", ""], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("own\n" * has_own, "")


def test_the_nodes_are_asked_for_the_py_spy_that_is_sent():
    assert version("py-spy") == py_spy.VERSION


def test_the_supervisor_knows_a_lost_peer_by_the_same_words():
    definition = re.search(r"(?s)my \$peer_lost = .*?;", wrapper_files()["supervise.pl"])[0]
    pattern = subprocess.check_output(["perl", "-e", f"{definition} print $peer_lost"], text=True)
    assert pattern == endings._PEER_LOST.pattern


def test_a_requeued_job_never_starts_in_the_second_of_its_requeue():
    """Its nodes would take its new credential for the revoked one."""
    service = (ROOT / "cluster_setup/features/recovery/node/recover-nodes").read_text()
    slurm = """timeout() { echo 1; }; marked() { date +%s >&2; echo '7|ana||BeginTime|job-0'; }
    update() { date +%s >&2; echo "$@"; }; hasten_requeued_jobs"""
    done = subprocess.run(["bash", "-c", service.partition("while sleep")[0] + slurm], capture_output=True, text=True)
    seen, started = map(int, done.stderr.split())
    assert done.stdout == "JobId=7 StartTime=now\n" and started > seen


def test_a_failed_rank_waits_for_its_peers_though_its_sampler_ends_meanwhile(tmp_path):
    # One that has much memory takes a moment to die.
    program(tmp_path / "sampler", f"exec {sys.executable} -c 'import time; held = b\"x\" * 2**28; time.sleep(60)'")
    assert supervise(tmp_path, "sleep 2; exit 3") == 3
    assert time.time() - (tmp_path / "0.0.end").stat().st_mtime > 1
