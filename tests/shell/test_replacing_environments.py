"""Whatever goes wrong while an environment is built or copied, the old one is not lost."""

import shutil
import subprocess
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from cluster_setup.core.remote import NodeError
from cluster_setup.core.shell import lines, sh
from cluster_setup.features.conda import recipe
from cluster_setup.features.conda.resources import BuiltEnv, CopiedEnv
from cluster_setup.features.conda.state import EnvLocation, EnvState
from tests.support import local_node
from tests.support.local_node import LocalNode, mounted, needs_root, program, rsync_from, small_disk
from tests.support.surveys import resources, survey

OLD, NEW = ({f"conda-meta/{age}-1-0.json": "{}\n", "data": f"{age}\n"} for age in ("old", "new"))
# Each is run before a command, when $n commands have been run and the fault is due at $due.
FAULTS = {
    "one command fails": '[ "$n" != "$due" ] || return 1',
    "all further commands fail": '[ "$n" -lt "$due" ] || return 1',
    "TERM": '[ "$n" != "$due" ] || kill -TERM $$',
    "KILL": '[ "$n" != "$due" ] || kill -KILL $$',
}


def tree(directory):
    return {path: text for path, text in local_node.tree(directory).items() if not path.endswith("/entries")}


class Site:
    """A prefix with a stand-in for conda, and another node's environment to copy."""

    def __init__(self, root):
        self.root, self.prefix, self.env = root, root / "conda", root / "conda/envs/e"
        self.place, self.holder = EnvLocation(str(self.prefix), "e"), EnvLocation(str(root / "holder"), "e")
        self.theirs = root / "holder/envs/e"
        for name, text in NEW.items():
            (self.theirs / name).parent.mkdir(parents=True, exist_ok=True)
            (self.theirs / name).write_text(text)
        self.contents = self.state(self.holder).contents

    def state(self, place=None):
        return EnvState.parse(LocalNode().check((place or self.place).probe().text))

    def resource(self, **env):
        cluster = survey(["n1"], conda_prefix=str(self.prefix), conda_envs={"e": {"packages": ["x"], **env}})
        return next(each for each in resources(cluster, "n1", "conda") if type(each) is BuiltEnv)

    def conda_makes(self, age, then=":"):
        make = f'mkdir -p "$e/conda-meta" && echo {{}} >"$e/conda-meta/{age}-1-0.json" && echo {age} >"$e/data"'
        program(self.prefix / "bin/conda", f"e={self.env}; {make} && {then}")

    def build(self, age="new", *stand_ins, then=":"):
        self.conda_makes(age, then)
        self.resource(packages=[age]).apply(LocalNode(*stand_ins), "")

    def copy(self, *stand_ins):
        copied = CopiedEnv(self.place, self.resource().request, "n2", "n1", "holder", self.contents)
        copied.apply(LocalNode(rsync_from(self.theirs), *stand_ins), "")

    def replace(self, how, *stand_ins):
        return self.copy(*stand_ins) if how == "copy" else self.build("new", *stand_ins)

    def leftovers(self):
        found = [*self.prefix.glob("envs/.cluster-setup/*"), *self.prefix.glob(".cluster-setup/*")]
        return sorted({path.name for path in found} - {"e", "e.lock"} | {*self.prefix.glob("envs/.cluster-setup/e")})


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "CACHE", str(tmp_path / ".cluster-setup"))
    return Site(tmp_path)


def faulty(fault, due, tally):
    """Stand-ins that count the commands in `tally`, and bring about the fault."""
    tally.write_text("0\n")
    before = sh(
        "before() { due={due}; read -r n <{tally}; printf '%s\\n' $((n + 1)) >{tally}; {fault}; }",
        due=due,
        tally=tally,
        fault=sh(FAULTS[fault]),
    )
    commands = ("cat", "cp", "echo", "mkdir", "mv", "rm", "rmdir")
    wrappers = (sh('{name}() { before && command {name} "$@"; }', name=name) for name in commands)
    scratch = sh("export TMPDIR={directory}", directory=tally.parent)
    return lines(scratch, before, *wrappers)


@pytest.mark.parametrize("how", ["build", "copy"])
def test_a_replacement_is_recorded_and_leaves_nothing_behind(site, how):
    site.build("old")
    site.replace(how)
    assert (tree(site.env), site.state().intact, site.leftovers()) == (NEW, True, [])


def test_the_fingerprint_is_that_of_earlier_releases(site):
    for name in (
        "bin/python3",
        "lib/python3.1/site-packages/Z-1.dist-info",
        "lib/python3.11/site-packages/a/__init__.py",
    ):
        program(site.theirs / name, "")
    assert site.state(site.holder).contents == "dd5530e7490741074a907e27a9441cb3"


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("how", ["build", "copy"])
def test_a_fault_at_any_command_leaves_a_whole_environment(site, how, fault):
    tally, pristine = site.root / "tally", site.root / "pristine"
    site.build("old")
    before = site.state()
    shutil.copytree(site.prefix, pristine)
    for due in count():
        shutil.rmtree(site.prefix)
        shutil.copytree(pristine, site.prefix)
        with suppress(NodeError):
            site.replace(how, faulty(fault, due, tally))
        if int(tally.read_text()) <= due:
            break
        if fault in ("KILL", "all further commands fail"):  # The next run has to undo it, even if that one fails too.
            with pytest.raises(NodeError):
                site.build("broken", then="false")
        assert tree(site.env) in (OLD, NEW), due
        if fault == "one command fails":
            assert site.state().intact and (tree(site.env) == NEW or site.state() == before), due
        assert site.state().request, due
    assert due > 10 and tree(site.env) == NEW


def test_a_failed_first_build_leaves_no_environment(site):
    with pytest.raises(NodeError):
        site.build(then="false")
    assert (site.env.exists(), site.state().request, site.leftovers()) == (False, "", [])


def test_an_undo_that_fails_says_where_the_old_environment_is(site):
    site.build("old")
    stuck = sh('mv() { case "$*" in *old*" "*/envs/e) return 1 ;; esac; command mv "$@"; }')
    with pytest.raises(NodeError) as error:
        site.build("new", stuck, then="false")
    waiting = site.prefix / "envs/.cluster-setup/e/old"
    assert tree(waiting) == OLD and str(waiting) in error.value.evidence


def test_a_half_built_environment_never_takes_the_old_ones_place(site):
    """Not even after the fix that `verify` gives for it, which overwrites the record."""
    site.build("old")
    with pytest.raises(NodeError):
        site.build("half", then="kill -KILL $PPID")
    assert not site.state().intact
    LocalNode().check(site.place.invalidate)
    with pytest.raises(NodeError):
        site.build(then="false")
    assert (tree(site.env), site.state().intact) == (OLD, True)


def test_what_a_killed_earlier_release_set_aside_stays_until_a_build_succeeds(site):
    program(aside := site.prefix / ".cluster-setup/e.old/env/data", "")
    with pytest.raises(NodeError):
        site.build(then="false")
    assert aside.exists()
    site.build()
    assert site.leftovers() == []


@needs_root
@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    "fill", ['cat /dev/zero >"$e/big"', 'cat /dev/zero >"$e/../big"', 'seq -f "$e/../%g" 300 | xargs touch']
)
def test_envs_on_a_disk_of_its_own_that_fills_up(site, linked, fill):
    disk = site.root / "disk" if linked else site.env.parent
    with small_disk(disk):
        if linked:
            site.prefix.mkdir()
            site.env.parent.symlink_to(disk)
        site.build("old")
        before = site.state(), (site.env / "data").stat().st_ino
        with pytest.raises(NodeError) as error:
            site.build(then=fill)
        assert "No space left" in error.value.evidence
        assert (tree(site.env), site.state(), (site.env / "data").stat().st_ino) == (OLD, *before)


@needs_root
def test_a_disk_that_turns_read_only_during_the_build(site):
    with small_disk(site.prefix):
        site.build("old")
        with pytest.raises(NodeError):
            site.build(then=f"mount --bind -o ro {site.env.parent} {site.env.parent}")
        subprocess.run(["umount", site.env.parent], check=True)
        with pytest.raises(NodeError):
            site.build(then="false")
        assert (tree(site.env), site.state().intact) == (OLD, True)


@needs_root
@pytest.mark.parametrize("how", ["build", "copy"])
@pytest.mark.parametrize("inside", ["data sets", ""])
def test_an_environment_with_a_mount_is_refused(site, how, inside):
    site.build("old")
    program(site.root / "precious/file", "")
    with mounted(site.env / inside, "--bind", site.root / "precious"):
        with pytest.raises(NodeError) as error:
            site.replace(how)
        assert f"mounted on {site.env / inside}." in error.value.evidence
    assert (list(tree(site.root / "precious")), tree(site.env)) == (["file"], OLD)


@pytest.mark.parametrize("how", ["build", "copy"])
def test_the_target_of_a_linked_environment_is_left_alone(site, how):
    site.build("old")
    moved = site.env.rename(site.root / "moved")
    site.env.symlink_to("../../moved")
    with pytest.raises(NodeError):
        site.build(then="false")
    assert site.env.resolve() == moved
    site.replace(how)
    assert (tree(site.env), tree(moved)) == (NEW, OLD)


def test_base_is_never_replaced(site):
    site.build("old")
    with pytest.raises(NodeError) as error:
        replace(site.resource(), place=EnvLocation(str(site.prefix), "base")).apply(LocalNode(), "")
    assert (error.value.id, tree(site.env)) == ("conda-env-foreign", OLD)


@pytest.mark.parametrize("lost", ["conda-meta", "."])
def test_a_holder_that_has_lost_its_environment_is_not_copied(site, lost):
    site.build("old")
    shutil.rmtree(site.theirs / lost)
    site.theirs.mkdir(exist_ok=True)
    with pytest.raises(NodeError) as error:
        site.copy()
    assert "has changed during this run" in error.value.evidence
    assert (tree(site.env), site.state().intact, site.leftovers()) == (OLD, True, [])


def test_a_copy_that_breaks_off_leaves_the_old_environment_in_use(site):
    site.build("old")
    with pytest.raises(NodeError):
        site.copy(sh('rsync() { for to; do :; done; mkdir -p "$to"; echo half >"$to/data"; kill -KILL $$; }'))
    assert (tree(site.env), site.state().intact) == (OLD, True)


def test_a_vendors_script_may_be_careless(site):
    program(site.prefix / "etc/profile.d/conda.sh", 'conda() { false; echo "$unset"; }')
    program(vendor := site.root / "vendor.sh", "false | true; export FROM=vendor$unset; env=production; set -eu")
    site.conda_makes("new", then='mkdir "$e/bin"; ln -s ../../../../python "$e/bin"')
    program(site.root / "python", f'echo "$FROM" >{site.root}/seen')
    site.resource(steps=[{"source": str(vendor), "pip": "x"}]).apply(LocalNode(), "")
    assert (site.root / "seen").read_text() == "vendor\n"
