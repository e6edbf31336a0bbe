"""What the builder promises, in a real shell."""

import os
import subprocess

import pytest
from hypothesis import given, settings

from cluster_setup.core.remote import Script
from cluster_setup.core.remote.batch import MergedScripts, as_user
from cluster_setup.core.shell import keep_going, lines, sh, words
from tests.shell.test_quoting import texts
from tests.support.shell import run

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="this needs root")
MISTAKES = ["false", "false | true", "echo $unset_variable", "cd /no/such/directory", "x=$(false; echo hidden)"]


@settings(max_examples=25)
@given(texts, texts)
def test_values_stay_text(one, other):
    inner = sh("printf '%s\\0' {one} {both} x{one}", one=one, both=[one, other])
    for outcome in run(Script(inner), Script(words("sh", "-c", inner.quoted))):
        assert outcome.stdout.split("\0") == [one, one, other, f"x{one}", ""]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_script_stops_at_a_mistake(mistake):
    script = Script(lines(sh(mistake), sh("echo went on")))
    together = MergedScripts("root", [script, good := Script(sh("echo good"))])
    alone, both = run(script, together.script)
    assert not alone.ok and "went on" not in alone.stdout + both.stdout
    assert list(together.successes(both)) == [good]


@needs_root
@pytest.mark.parametrize("mistake", MISTAKES)
def test_so_does_the_part_that_runs_as_a_user(mistake):
    (outcome,) = run(Script(lines(as_user("nobody", lines(sh("id -un"), sh(mistake), sh("echo no"))), sh("echo no"))))
    assert (outcome.ok, outcome.stdout) == (False, "nobody\n")


def test_nothing_runs_as_a_user_who_does_not_exist():
    for outcome in run(Script(sh("echo ran"), user="no-such-user"), Script(as_user("no-such-user", sh("echo ran")))):
        assert (outcome.ok, outcome.stdout) == (False, "")


def test_keep_going_holds_only_for_its_own_text():
    (outcome,) = run(Script(lines(keep_going(sh("false; false | true && echo on")), sh("false; echo too far"))))
    assert (outcome.ok, outcome.stdout) == (False, "on\n")


def test_nothing_can_be_made_where_a_script_starts():
    assert [outcome.ok for outcome in run(*(Script(sh(text)) for text in ("ls", "mkdir x", "touch x")))] == [1, 0, 0]


def remove(path):
    (outcome,) = run(Script(sh("remove_tree {path}", path=str(path))))
    return outcome


@pytest.fixture
def tree(tmp_path):
    """A directory of ours, beside one of somebody's that a link of ours leads to."""
    for each in (".cluster-setup/a b/deep", ".cluster-setup.Ab12Cd/deep", "theirs/deep"):
        (tmp_path / each).mkdir(parents=True)
        (tmp_path / each / "file").touch()
    for link in (".cluster-setup/link", ".cluster-setup/a b/link", ".cluster-setup.linked"):
        (tmp_path / link).symlink_to(tmp_path / "theirs")
    yield tmp_path
    assert (tmp_path / "theirs/deep/file").exists()


@pytest.mark.parametrize(
    "name",
    [
        ".cluster-setup/a b",
        ".cluster-setup/link",
        ".cluster-setup/absent/x",
        ".cluster-setup.Ab12Cd",
        ".cluster-setup.linked",
    ],
)
def test_remove_tree_deletes_what_is_ours(tree, name):
    assert remove(tree / name).ok and not os.path.lexists(tree / name)


@pytest.mark.parametrize(
    "path",
    [
        *("", "relative/.cluster-setup/x", "@/theirs", "@/.cluster-setup", "@/.cluster-setup/", "@/.cluster-setup//"),
        *(
            "@/.cluster-setup/../theirs",
            "@/.cluster-setup/link/",
            "@/.cluster-setup/link/.",
            "@/.cluster-setup/link/deep",
        ),
        "@/.cluster-setup.linked/deep",
    ],
)
def test_remove_tree_refuses_all_else(tree, path):
    outcome = remove(path.replace("@", str(tree)))
    assert not outcome.ok and "was not deleted" in outcome.stderr
    assert (tree / ".cluster-setup/a b/deep/file").exists()


@needs_root
@pytest.mark.parametrize(("point", "path"), [("a b/deep", "a b"), ("a b", "a b"), ("a b", "a b/deep")])
def test_remove_tree_crosses_no_mount(tree, point, path):
    point = tree / ".cluster-setup" / point
    subprocess.run(["mount", "--bind", tree / "theirs", point], check=True)
    try:
        assert f"mounted on {point}," in remove(tree / ".cluster-setup" / path).stderr
    finally:
        subprocess.run(["umount", point], check=True)


def test_a_scratch_directory_may_lie_behind_a_link_that_the_administrator_made(tree):
    (tree / "images").symlink_to("theirs")
    (tree / "theirs/.cluster-setup.work/deep").mkdir(parents=True)
    assert remove(tree / "images/.cluster-setup.work").ok and not (tree / "theirs/.cluster-setup.work").exists()
