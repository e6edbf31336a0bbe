"""The survey, the checks and their fixes, among paths that a user controls. The user is nobody, the node this shell."""

import os
import pwd
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from cluster_setup.core.diagnosis.check import Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import find_lines
from cluster_setup.core.diagnosis.explain.paths import blocked_path
from cluster_setup.core.diagnosis.explain.rights import controlling_user
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import Shell, words
from cluster_setup.core.survey.facts import Passwd
from cluster_setup.core.survey.questions import questions
from cluster_setup.features.conda import checks as environments
from cluster_setup.features.conda.state import EnvLocation
from cluster_setup.features.mpi import check_mpirun
from cluster_setup.features.scratch import checks as scratch
from cluster_setup.features.scratch.directories import try_writing
from cluster_setup.features.ssh import routes
from cluster_setup.features.ssh.explain_client import client_fault
from cluster_setup.features.users import checks as accounts
from tests.support.shell import run
from tests.support.surveys import survey

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
USER = "nobody"
UID, GID = pwd.getpwnam(USER)[2:4]


@pytest.fixture
def top():
    """A directory of root's that the user can enter, with a home and a file that only root may read."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        top = Path(name)
        top.chmod(0o755)
        (top / "home").mkdir()
        os.chown(top / "home", UID, GID)
        (top / "precious").write_text("TMPDIR=roots-secret\n")
        (top / "precious").chmod(0o600)
        yield top


@pytest.fixture
def check_run(top):
    node = SimpleNamespace(name="n1", batch=lambda scripts: run(*scripts))
    fleet = SimpleNamespace(each=lambda names, work: ({name: work(node) for name in names}, {}))
    has_user = {"accounts": {"root": Passwd(0, 0, "/root"), USER: Passwd(UID, GID, f"{top}/home")}}
    return CheckRun(survey(["n1"], {"n1": has_user}, users={USER: {}}), fleet, ["n1"])


def run_as_root(command):
    return subprocess.run(["bash", "-c", command], capture_output=True, timeout=30).returncode


def users_file(path, text):
    path.write_text(text)
    path.chmod(0o600)
    os.chown(path, UID, GID)
    return path


def test_a_private_line_is_named_and_mended_but_not_shown(check_run, top):
    file = users_file(top / "home/.bashrc", "true\nexport TMPDIR=/none TOKEN=secret\n")
    (line,) = find_lines(check_run, "n1", words(file), "TMPDIR=", user=USER)
    assert str(line) == f"{file}:2"
    assert run_as_root(line.comment_out) == 0
    assert file.read_text() == "true\n# export TMPDIR=/none TOKEN=secret\n"


@pytest.mark.parametrize("make", [lambda file, top: file.symlink_to(top / "precious"), lambda file, _: os.mkfifo(file)])
def test_a_link_or_a_fifo_in_a_home_is_not_read(check_run, top, make):
    make(top / "home/.bashrc", top)
    other = users_file(top / "home/.profile", "TMPDIR=/none\n")
    found = find_lines(check_run, "n1", words(top / "home/.bashrc", other), "TMPDIR=", user=USER)
    assert [line.file for line in found] == [str(other)]


def test_a_link_made_after_the_finding_does_not_redirect_its_fix(check_run, top):
    file = users_file(top / "home/.bashrc", "TMPDIR=/none\n")
    (line,) = find_lines(check_run, "n1", words(file), "TMPDIR=", user=USER)
    file.unlink()
    file.symlink_to(top / "precious")
    assert run_as_root(line.comment_out) != 0
    assert (top / "precious").read_text() == "TMPDIR=roots-secret\n"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("precious", "root"),
        ("missing", "root"),
        ("home", "root"),
        ("home/missing/deeper", USER),
        ("home/../precious", USER),
        ("link/file", USER),
        ("open/file", None),
        ("sticky/roots", "root"),
        ("sticky/users", USER),
        ("sticky/missing", None),
    ],
)
def test_who_decides_where_a_path_leads(check_run, top, path, expected):
    (top / "link").symlink_to("home")
    for name, mode in (("open", 0o777), ("sticky", 0o1777)):
        (top / name).mkdir()
        (top / name).chmod(mode)
    (top / "open/file").touch()
    (top / "sticky/roots").touch()
    users_file(top / "sticky/users", "")
    assert controlling_user(check_run, "n1", f"{top}/{path}") == expected


@pytest.mark.parametrize("error", ["Bad owner or permissions on {}", "{}: line 1: Bad configuration option: x"])
def test_a_message_that_only_looks_like_sshs_gives_root_nothing_to_change(check_run, top, error):
    file = top / "precious"
    (command,) = client_fault(check_run, "n1", USER, "n1", error.format(file)).commands
    assert run_as_root(command) != 0
    assert (file.stat().st_uid, file.stat().st_mode & 0o777, file.read_text()) == (0, 0o600, "TMPDIR=roots-secret\n")


def test_a_private_file_is_not_opened_to_all_for_being_named_through_a_public_directory(check_run, top):
    symptom = blocked_path(check_run, "n1", USER, [f"/usr/lib/../..{top}/precious"], "it failed")
    assert symptom.cause.endswith(f" {top}/precious") and symptom.commands == ()


def test_root_sets_aside_nothing_of_its_own_on_a_users_word(check_run, top):
    symptom, precious = Symptom("broken", ("n1",), "it failed"), f"{top}/precious"
    assert (
        environments._shadowed(check_run, EnvLocation("/opt/conda", "a"), {"origin:x": precious}, symptom).commands
        == ()
    )
    assert check_mpirun._explain(check_run, "n1", symptom, precious).commands == ()


def test_root_does_not_open_a_directory_that_the_user_names_as_tmpdir(check_run, top, monkeypatch):
    monkeypatch.setattr(scratch, "_places", lambda *_: [])
    monkeypatch.setattr(routes, "login_fields", lambda _: ({"n1": {"bad-tmpdir": str(top)}}, None))
    (symptom,) = scratch.CHECK.run(check_run)
    assert symptom.commands == () and "Set TMPDIR" in symptom.advice


@pytest.mark.parametrize("make", [lambda file, top: file.symlink_to(top / "precious"), lambda file, _: os.mkfifo(file)])
def test_a_test_file_that_was_made_in_advance_is_not_opened(top, make):
    make(top / "home/probe", top)
    (outcome,) = run(Script(try_writing(f"{top}/home", "probe"), 10))
    assert outcome.status == 1 and "File exists" in outcome.stderr
    assert (top / "precious").read_text() == "TMPDIR=roots-secret\n"


def test_files_keep_their_owner_if_the_account_was_not_renumbered(top):
    _, hand_over = accounts._renumber(USER, (UID, GID), (4242, GID), units=())
    assert "find " in hand_over
    run_as_root(f"find() {{ touch {top}/ran; }}; {hand_over}")
    assert not (top / "ran").exists()


def test_the_survey_lists_a_users_fifos_and_opens_none(top):
    (top / "home/.ssh").mkdir()
    fifos = [top / "home" / name for name in (".bashrc", ".ssh/authorized_keys", ".ssh/id_ed25519")]
    for fifo in fifos:
        os.mkfifo(fifo)
    cluster = survey(users={USER: {}}).cluster
    asked = questions(cluster, cluster.head)
    at_home = [
        replace(asked[name], text=Shell(asked[name].text.replace(f"~{USER}", f"{top}/home")))
        for name in (f"key {USER}", f"file ~{USER}")
    ]
    key, authorized = run(*at_home)
    assert (key.status, key.stdout.split()) == (1, [f"fifo={fifo}" for fifo in fifos])
    assert (authorized.status, authorized.stdout) == (0, "")


def test_a_users_mpi_is_examined_with_that_users_rights(top):
    (top / "home/bin").mkdir()
    for name in ("mpirun", "mpicc", "ompi_info"):
        users_file(top / "home/bin" / name, '#!/bin/sh\necho "ompi:version:full:$(id -u)"\n').chmod(0o755)
    cluster = survey(mpi_prefix=f"{top}/home").cluster
    (outcome,) = run(questions(cluster, cluster.head)["mpi"])
    assert f"version={UID}\n" in outcome.stdout


@pytest.mark.parametrize("source", ["token = 'secret'; 1 / 0", "token = 'secret' ("])
def test_a_traceback_names_the_file_but_shows_none_of_it(top, source):
    (top / "mine.py").write_text(source)
    agent = (Path(environments.__file__).parent / "agents/imports.py").read_text()
    done = subprocess.run([sys.executable, "-B", "-c", agent, "mine"], cwd=top, capture_output=True, text=True)
    assert done.returncode == 1 and f"{top}/mine.py" in done.stderr and "secret" not in done.stderr
