"""`lab down` on a failing machine: it deletes nothing outside the lab, and a second run finishes the job."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from cluster_setup.lab import Lab, network
from cluster_setup.lab.plan import LABS, Site

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the lab needs root")

SITE = Site("test-down")

# It stands in for each program that `lab down` runs, and fails if this call has the chosen number.
_FAILING = """#!/bin/sh
echo "${0##*/}" >>"$CALLS"
[ "$(wc -l <"$CALLS")" != "$FAILING_CALL" ] || { echo 'injected failure' >&2; exit 1; }
exec %s "$@"
"""


def down(**variables):
    argv = [sys.executable, "-m", "cluster_setup", "lab", "down", "--name", SITE.name]
    return subprocess.run(argv, capture_output=True, text=True, env=os.environ | variables, timeout=300)


def remains():
    """The lab's directory, namespaces and cgroups."""
    patterns = (f"run/netns/{SITE.label('*')}", *(f"sys/fs/cgroup/{tree}{SITE.label('*')}" for tree in ("", "*/")))
    return [*LABS.glob(SITE.name), *(path for pattern in patterns for path in Path("/").glob(pattern))]


def tree(directory):
    """Each path with its mode, owner and content."""
    paths = (directory, *directory.rglob("*"))
    return {path: (path.stat().st_mode, path.stat().st_uid, path.is_file() and path.read_text()) for path in paths}


@contextmanager
def mounted(point, *arguments):
    point.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", *arguments, point], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", point], check=True)


@pytest.fixture(autouse=True)
def work(tmp_path):
    """Someone's files outside the lab. After each test they are as they were, and one more run leaves nothing."""
    work = tmp_path / "work"
    (work / "run").mkdir(parents=True)
    (work / "thesis").write_text("years of it")
    (work / "run/results").write_text("weeks of them")
    before, others = tree(work), {*LABS.glob("*")} - {SITE.directory}
    yield work
    last = down()
    assert (last.returncode, last.stderr, remains()) == (0, "", [])
    assert tree(work) == before and others <= {*LABS.glob("*")}


def stopped_lab(work):
    """What is left of a lab whose processes have ended, with links that its nodes made."""
    for directory in (SITE.directory / "share", SITE.node_directory("n1") / "files"):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "own").write_text("the lab's")
        (directory / "to-directory").symlink_to(work)
        (directory / "to-file").symlink_to(work / "thesis")


def assert_explained(result, *said):
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert [each for each in said if str(each) not in result.stderr] == [], result.stderr


def test_a_running_lab_is_stopped_but_what_is_mounted_in_it_stays(work):
    lab = Lab.up(SITE.name, nodes=1)
    subprocess.run(lab.shell("n1", f"ln -s {work} /srv/share/link; ln -s {work} /root/link"), check=True)
    with mounted(point := lab.directory / "share/my data", "--bind", work):
        assert_explained(down(), f"mounted on {point}", "lab down")
        assert not lab.is_running("n1") and remains() == [lab.directory]


def test_a_file_system_in_it_is_not_emptied(work):
    stopped_lab(work)
    with mounted(point := SITE.directory / "share/disk", "-t", "tmpfs", "tmpfs"):
        (point / "data").write_text("kept")
        assert_explained(down(), f"mounted on {point}")
        assert (point / "data").read_text() == "kept"


def test_links_in_it_are_not_followed(work):
    stopped_lab(work)
    assert (down().returncode, remains()) == (0, [])


def test_a_link_in_its_place_is_all_that_goes(work):
    LABS.mkdir(parents=True, exist_ok=True)
    SITE.directory.symlink_to(work)
    assert (down().returncode, SITE.directory.is_symlink()) == (0, False)


def in_own_var_lib(options, text):
    """Run `text` where the labs lie on a small disk that nobody else sees. In it, `down` is the command."""
    script = f"""mount -t tmpfs -o {options} tmpfs {LABS.parent}; mkdir -p {SITE.directory}/share; cd {SITE.directory}
        down() {{ cd /; {sys.executable} -m cluster_setup lab down --name {SITE.name}; }}
        {text}"""
    LABS.parent.mkdir(exist_ok=True)
    return subprocess.run(["unshare", "--mount", "sh", "-ec", script], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(
    ("options", "fill"),
    [("size=64k", "! cat /dev/zero >share/big"), ("nr_inodes=32", "! touch $(seq 64)")],
    ids=["full", "out of inodes"],
)
def test_it_frees_a_disk_that_the_lab_has_filled(work, options, fill):
    result = in_own_var_lib(options, f"ln -s {work} link; {fill}; down; ls -A {LABS.parent}")
    assert (result.returncode, result.stdout) == (0, f"Removed the lab {SITE.name!r}.\n"), result.stderr
    assert "No space left" in result.stderr


def test_a_read_only_disk_is_named(work):
    result = in_own_var_lib(
        "size=64k",
        f"""ln -s {work} link; mount -o remount,ro {LABS.parent}; down || echo "status $?"
        mount -o remount,rw {LABS.parent}; down; ls -A {LABS.parent}""",
    )
    assert result.stdout == f"status 1\nRemoved the lab {SITE.name!r}.\n"
    assert f"Deleting {SITE.directory} failed" in result.stderr and "Read-only file system" in result.stderr


def test_whichever_command_fails_the_next_run_finishes(work, tmp_path):
    programs, calls = tmp_path / "bin", tmp_path / "calls"
    programs.mkdir()
    for name in ("ip", "bash", "readlink", "rm"):
        (programs / name).write_text(_FAILING % shutil.which(name))
        (programs / name).chmod(0o755)
    (programs / "wc").symlink_to(shutil.which("wc"))
    failed = set()
    for number in count(1):
        stopped_lab(work)
        network.create(SITE)
        network.add_container(SITE, "n1", "198.18.0.11")
        calls.write_text("")
        # With no other PATH, a program that is not counted here fails the test.
        result = down(PATH=str(programs), CALLS=str(calls), FAILING_CALL=str(number))
        if number > len(called := calls.read_text().split()):
            break
        assert_explained(result, "injected failure")
        assert len(called) == number and SITE.directory.exists()
        assert (down().returncode, remains()) == (0, [])
        failed.add(called[-1])
    assert (result.returncode, failed) == (0, {"ip", "bash", "readlink", "rm"})
