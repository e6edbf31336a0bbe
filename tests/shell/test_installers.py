"""The scripts around package managers and vendors' installers, in a real shell, with stand-ins for those."""

import os
import subprocess
import tarfile
from types import SimpleNamespace

import pytest

from cluster_setup.core.remote import NodeError, Script
from cluster_setup.core.resources.downloads import Network
from cluster_setup.core.resources.packages import Packages
from cluster_setup.core.shell import lines, sh, sh_file, words
from cluster_setup.features.accelerators import resources
from cluster_setup.features.accelerators.disruption import HOLDERS, Rebooted
from cluster_setup.features.accelerators.resources import Toolkit
from cluster_setup.features.accelerators.vendors import ASCEND, ascend, dcu
from cluster_setup.features.accelerators.vendors.npu_ports import each_port
from tests.support.shell import run


class Here:
    """This machine as a node, on which `before` precedes each script."""

    def __init__(self, *before):
        self.before, self.rebooted = before, False

    def batch(self, scripts):
        return run(*(Script(lines(*self.before, script.text)) for script in scripts))

    def run(self, text, **_):
        return self.batch([Script(text)])[0]

    def check(self, text, **_):
        if not (outcome := self.run(text)).ok:
            raise NodeError("it failed", outcome.complaint)
        return outcome.stdout

    def reboot(self):
        self.rebooted = True


def program(directory, name, text):
    """Write a stand-in, and return the command that puts it on PATH."""
    (directory / name).write_text(f"#!/bin/sh\n{text}\n")
    (directory / name).chmod(0o755)
    return sh("PATH={directory}:$PATH", directory=directory)


def names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_an_installation_stops_at_its_first_error_and_shows_it(tmp_path):
    steps = sh("cat {tmp}/missing; touch {tmp}/went-on", tmp=tmp_path)
    manager = SimpleNamespace(lock_holders=lambda: sh("true"), refresh=lambda: sh("true"), install=lambda *_: steps)
    with pytest.raises(NodeError) as raised:
        Packages(("x",), manager, Network(None, (), "", ""), 5).apply(Here(), "")
    assert "missing: No such file" in raised.value.evidence and not (tmp_path / "went-on").exists()


def test_a_stray_process_of_a_job_that_has_ended_prevents_no_reboot(tmp_path):
    node = Here(program(tmp_path, "pgrep", "exit 127"))
    with subprocess.Popen(["cat"], env={"SLURM_JOB_ID": "12"}, stdin=subprocess.PIPE):
        Rebooted("boot", "why", "", allowed=True).apply(node, "boot")
    assert node.rebooted


def test_a_node_without_pgrep_is_not_rebooted_under_a_job(tmp_path):
    node = Here(program(tmp_path, "pgrep", "exit 127"))
    step = subprocess.Popen(
        ["slurmstepd: [12.0]"], executable="/bin/cat", env={"SLURM_JOB_ID": "12"}, stdin=subprocess.PIPE
    )
    with step, pytest.raises(NodeError) as raised:
        Rebooted("boot", "why", "", allowed=True).apply(node, "boot")
    assert "Slurm job 12 of" in raised.value.evidence and not node.rebooted


@pytest.mark.parametrize(("status", "ok"), [(1, True), (127, False)])
def test_holders_fails_only_if_it_could_not_look(tmp_path, status, ok):
    find = program(tmp_path, "find", f"echo /proc/{os.getpid()}/fd/3; exit {status}")
    outcome = Here(find).run(HOLDERS)
    assert outcome.ok == ok and f"(PID {os.getpid()})" in outcome.stdout


@pytest.fixture
def cache(tmp_path, monkeypatch):
    (cache := tmp_path / ".cluster-setup").mkdir()
    monkeypatch.setattr(resources, "CACHE", str(cache))
    return cache


def install(file, installer, *before):
    Toolkit("it", "1", SimpleNamespace(path=str(file)), sh("echo 1"), installer).apply(Here(*before), "")


def test_an_installer_starts_in_an_empty_directory_that_ends_with_it(cache, tmp_path):
    (cache / "install.tmp/stale").mkdir(parents=True)
    install("file", sh('{ pwd; ls -A; } >{tmp}/saw; touch "$TMPDIR/litter"', tmp=tmp_path))
    assert (tmp_path / "saw").read_text() == f"{cache}/install.tmp\n" and names(cache) == ["install.lock"]


def test_no_installer_runs_if_its_directory_cannot_be_made(cache, tmp_path):
    with pytest.raises(NodeError) as raised:
        install("file", words("touch", tmp_path / "ran"), program(tmp_path, "mkdir", "echo No space left; exit 1"))
    assert "No space left" in raised.value.evidence and not (tmp_path / "ran").exists()


def unpack_dtk(tmp_path, top, version, damaged=False):
    (tmp_path / "env.sh").write_text(version)
    with tarfile.open(archive := tmp_path / "dtk.tar", "w") as tar:
        tar.add(tmp_path / "env.sh", f"{top}/env.sh")
    if damaged:
        os.truncate(archive, 1200)
    install(archive, sh_file(dcu.__name__, "unpack_dtk.sh", link=tmp_path / "opt/dtk", version=version))


@pytest.mark.usefixtures("cache")
def test_dtk_changes_only_once_the_new_release_is_whole(tmp_path):
    opt = tmp_path / "opt"
    unpack_dtk(tmp_path, "dtk", "25.04")
    with pytest.raises(NodeError):
        unpack_dtk(tmp_path, "dtk-26.04", "26.04", damaged=True)
    assert (names(opt), (opt / "dtk/env.sh").read_text()) == (["dtk", "dtk-25.04"], "25.04")
    unpack_dtk(tmp_path, "dtk-26.04", "26.04")
    assert (names(opt), (opt / "dtk/env.sh").read_text()) == (["dtk", "dtk-25.04", "dtk-26.04"], "26.04")


@pytest.mark.usefixtures("cache")
def test_dtk_is_not_unpacked_through_a_link_that_was_made_in_advance(tmp_path):
    for name in ("opt", "theirs"):
        (tmp_path / name).mkdir()
    (tmp_path / "theirs/thesis").touch()
    (tmp_path / "opt/.cluster-setup.dtk").symlink_to(tmp_path / "theirs")
    unpack_dtk(tmp_path, "dtk", "25.04")
    assert names(tmp_path / "theirs") == ["thesis"] and (tmp_path / "opt/dtk/env.sh").exists()


@pytest.mark.usefixtures("cache")
@pytest.mark.parametrize(("end", "owed"), [("exit 2", False), ("echo Reboot needed", True)])
def test_huaweis_installer_gets_its_flags_and_may_ask_for_a_reboot(tmp_path, monkeypatch, end, owed):
    monkeypatch.setattr(ascend, "_ROOT", str(tmp_path))
    monkeypatch.setattr(ascend, "REBOOT_MARKER", str(tmp_path / "run/owed"))
    program(tmp_path, "driver.run", f'echo "$@" >{tmp_path}/flags; {end}')
    install(tmp_path / "driver.run", ascend._hardware_installer("driver", "hw"), program(tmp_path, "npu-smi", ":"))
    flags = "--nox11 --full --install-username=hw --install-usergroup=hw --quiet\n"
    assert ((tmp_path / "flags").read_text(), (tmp_path / "run/owed").exists()) == (flags, owed)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_each_a3_chip_is_asked_for_its_pod(tmp_path, shell):
    table = (
        "| NPU Name |\n| Chip Phy-ID |\n| 4 Ascend910 |\n| 1 9 |\n| NPU Chip | Process id |\n| 4 1 | 7 |\n| 4 1 | 8 |\n"
    )
    smi = program(tmp_path, "npu-smi", f'[ "$2" ] && printf "SDID :\\n  $5$7\\n" || {{ printf "{table}"; exit 3; }}')
    outcome = Here(smi).run(words(shell, "-c", ASCEND.questions["devices"].quoted))
    assert (outcome.status, outcome.stdout) == (3, f"{table}pod 4 1 SDID : 41\n")


@pytest.mark.skipif(os.geteuid() != 0, reason="a /dev of its own needs root")
def test_each_port_answers_on_one_line_though_a_command_fails():
    ask = each_port(sh('false; echo "port *"; echo "of $id" >&2'))
    script = lines(
        sh("set -euo pipefail; mount -t tmpfs tmpfs /dev"), ask, sh("set +f; touch /dev/null /dev/davinci{2,10}"), ask
    )
    outcome = Here().run(words("unshare", "--mount", "bash", "--posix", "-c", script.quoted))
    assert sorted(outcome.stdout.splitlines()) == ["10 port * of 10", "2 port * of 2"], outcome.stderr
