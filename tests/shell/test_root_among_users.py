"""Root's scripts, on files that fail and in directories that a user can write. All is in a temporary directory."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from cluster_setup.commands.remove.stages import _removed_if_ours
from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.removal import UnlessShared
from cluster_setup.core.resources.account import Home
from cluster_setup.core.resources.block import BEGIN, END, Block
from cluster_setup.core.resources.file import HEADER, Directory, File, Secret, digest, read, write_script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import BASH, program, sh, sh_file
from cluster_setup.features.shares import stage as nfs
from cluster_setup.features.shares.resources import Mount
from cluster_setup.features.slurm import stage as slurm
from cluster_setup.features.slurm.database import PASSWORD, DatabaseLogin
from cluster_setup.features.ssh.keys import SshPermissions
from tests.support.shell import run

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")

USER, OTHER = "nobody", "daemon"


class Here(Remote):
    def __init__(self):
        self.fleet = {"head": self}

    def batch(self, scripts):
        return run(*scripts)


HERE = Here()


def seen(resource):
    probe = resource.probe()
    return HERE.check(probe.text, user=probe.user)


def converge(resource):
    """Apply the resource if it differs, and return whether it did."""
    before = seen(resource)
    if difference := resource.compare(before):
        resource.apply(HERE, before)
        assert resource.compare(seen(resource)) is None
    return bool(difference)


def make(path, owner="root", mode=0o755, text=None):
    path.mkdir() if text is None else path.write_text(text)
    shutil.chown(path, owner)
    path.chmod(mode)
    return path


def link(path, target, owner=USER):
    HERE.check(sh("ln -s {target} {path}", target=target, path=path), user=owner)
    return path


def state(directory):
    return {
        path: (path.owner(), path.stat()[:1], path.stat().st_ctime_ns) for path in (directory, *directory.rglob("*"))
    }


@pytest.fixture
def top():
    """A temporary directory that users can enter. They cannot reach pytest's own."""
    with TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def share(top):
    return make(top / "share", mode=0o1777)


@pytest.fixture
def vault(top):
    """A directory of root's, which no test may change."""
    vault = make(top / "vault")
    make(make(vault / "carol") / "file", text="root's")
    before = state(vault)
    yield vault
    assert state(vault) == before


def test_a_home_is_made_on_a_share(share):
    assert converge(Home(USER, f"{share}/homes/carol", str(share)))
    assert [(each.name, each.owner(), each.stat().st_mode & 0o777) for each in (share / "homes").iterdir()] == [
        ("carol", USER, 0o750)
    ]


def test_no_home_is_made_behind_a_users_link(share, vault):
    link(share / "homes", vault, OTHER)
    with pytest.raises(NodeError) as error:
        converge(Home(USER, f"{share}/homes/dave", str(share)))
    assert "a user may have made" in error.value.evidence


def test_no_home_is_made_in_a_directory_that_a_user_made_in_advance(share):
    homes = make(share / "homes", OTHER)
    with pytest.raises(NodeError):
        converge(Home(USER, f"{homes}/carol", str(share)))
    assert list(homes.iterdir()) == []


def test_the_administrators_link_is_followed(top, share):
    data = make(top / "data")
    link(share / "homes", "../data", "root")
    assert converge(Home(USER, f"{share}/homes/carol", str(share))) and (data / "carol").owner() == USER


@pytest.mark.parametrize(("name", "target"), [("carol", "carol"), ("homes", "")])
def test_a_link_to_roots_directory_gives_the_user_nothing(share, vault, name, target):
    link(share / name, vault / target)
    resource = SshPermissions(USER, str(share / name / ("" if target else "carol")))
    with pytest.raises(NodeError, match="is a user's link"):
        resource.compare(seen(resource))
    with pytest.raises(NodeError):  # As if she had made the link after the probe.
        resource.apply(HERE, "home=root\n")


def test_a_link_in_the_place_of_dot_ssh_gives_the_user_nothing(share, vault):
    link(make(share / "carol", USER) / ".ssh", vault / "carol")
    resource = SshPermissions(USER, f"{share}/carol")
    with pytest.raises(NodeError, match="is a user's link"):
        resource.compare(seen(resource))
    resource.apply(HERE, "wrong=.ssh\n")


def test_roots_directory_under_a_users_parent_is_not_handed_over(share):
    home = make(make(share / "homes", USER) / "carol")
    with pytest.raises(NodeError):
        converge(SshPermissions(USER, str(home)))
    assert home.owner() == "root"


def test_a_home_that_another_user_made_is_not_adopted(share):
    with pytest.raises(NodeError, match=f"does not belong to {USER}"):
        converge(SshPermissions(USER, str(make(share / "carol", OTHER))))


def test_a_home_that_root_made_is_handed_over_and_its_keys_are_copied(top):
    home = make(top / "carol")
    make(make(home / ".ssh") / "authorized_keys", mode=0o644, text="laptop\n")
    assert converge(SshPermissions(USER, str(home)))
    keys = home / ".ssh/authorized_keys"
    assert (home.owner(), keys.owner(), keys.read_text()) == (USER, USER, "laptop\n")


def test_a_file_of_roots_that_she_cannot_read_stays_so(top):
    ssh = make(make(top / "carol", USER, 0o777) / ".ssh", USER)
    make(ssh / "id_ed25519", mode=0o600, text="root's")
    assert converge(SshPermissions(USER, str(ssh.parent)))
    assert [(each.name, each.owner()) for each in ssh.iterdir()] == [("id_ed25519.before-cluster-setup", "root")]


def test_root_takes_back_its_own_files(top):
    keys = make(make(make(top / "root", OTHER) / ".ssh", OTHER) / "authorized_keys", OTHER, 0o666, "key")
    assert converge(SshPermissions("root", f"{top}/root")) and keys.owner() == "root"


@pytest.mark.parametrize("resource", [lambda path: Directory(path, USER, 0o700), nfs._open_to_job_users])
def test_a_directory_on_a_share_is_not_changed_through_a_link(share, vault, resource):
    with pytest.raises(NodeError) as error:
        resource(str(link(share / "data", vault))).apply(HERE, "")
    assert "a user may have made" in error.value.evidence


def test_a_directory_is_made_with_its_parents(top):
    assert converge(Directory(f"{top}/a/b", USER, 0o711))


@pytest.mark.parametrize("command", ["mkfifo {path}", "ln -s /dev/zero {path}", "truncate -s 50G {path}"])
def test_what_is_no_ordinary_file_is_refused_unread(share, command):
    path = f"{share}/.bashrc"
    HERE.check(sh(command, path=path), user=USER)
    block = Block(path, ("ours",), user=USER)
    with pytest.raises(NodeError) as error:
        converge(block)
    assert (error.value.id, block.for_user, block.diff(HERE)) == ("file-unfit", USER, "")
    with pytest.raises(NodeError) as error:  # As if she had put it there after the probe.
        block.apply(HERE, "")
    assert path in error.value.evidence


@pytest.mark.parametrize("top", [False, True])
@pytest.mark.parametrize("user", ["root", USER])
@pytest.mark.parametrize(
    "old", ["token", f"token\n{BEGIN}\nours\n{END}\ntoken", f"{BEGIN} token\ntoken\n{END} token\n", f"{BEGIN}\ntoken\n"]
)
def test_a_diff_in_a_home_shows_only_our_lines(old, user, top):
    diff = Block("/home/x/.bashrc", ("ours", "new"), top, user=user).diff_from(old)
    assert "+new" in diff and "token" not in diff


def test_a_file_that_cannot_be_reached_is_not_an_empty_one(top):
    path = make(make(top / "closed", mode=0o700) / "file", text="x")
    assert read(HERE, f"{top}/none", USER) == ""
    with pytest.raises(NodeError):
        read(HERE, str(path), USER)


def test_a_secret_that_has_gone_from_its_origin_is_not_copied_as_empty(top):
    with pytest.raises(NodeError, match="changed during this run"):
        Secret(f"{top}/key", "root", "head", digest("key")).apply(HERE, "")
    assert list(top.iterdir()) == []


def test_no_template_is_filled_without_a_password():
    (outcome,) = run(Script(DatabaseLogin("no_such_login", "db", "SELECT", "false").filled(f"BY '{PASSWORD}'")))
    assert (outcome.ok, outcome.stdout) == (False, "")


def on_a_full_disk(directory, before, script, after):
    """Run in a mount namespace of its own, where `directory` is a small file system that is full after `before`."""
    text = sh(
        """mount -t tmpfs -o size=64k small {directory}; {before}
        cat /dev/zero >{directory}/filler 2>/dev/null || true
        if {bash} -c {script}; then echo done; else echo failed; fi; {after}""",
        directory=directory,
        before=before,
        bash=BASH,
        script=program(script).quoted,
        after=after,
    )
    return subprocess.run(
        ["unshare", "--mount", *BASH, "-c", program(text)], capture_output=True, text=True, check=True
    )


@pytest.mark.parametrize(
    ("new", "shown"), [("n" * 9000, "failed\nold\n"), ("n", "done\nn"), ("newer\n", "done\nnewer\n")]
)
def test_a_mount_point_on_a_full_disk_is_written_whole_or_not_at_all(top, new, shown):
    small, hosts = make(top / "small"), make(top / "hosts", text="")
    bind = sh("echo old >{small}/hosts; mount --bind {small}/hosts {hosts}", small=small, hosts=hosts)
    done = on_a_full_disk(small, bind, write_script(str(hosts), new, sh(":")), sh("cat {hosts}", hosts=hosts))
    assert done.stdout == shown


def test_a_file_on_a_full_disk_keeps_its_content_and_is_named(top):
    write, look = write_script(f"{top}/file", "new", sh(":")), sh("cat {top}/file; ls -A {top}", top=top)
    done = on_a_full_disk(top, sh("echo old >{top}/file", top=top), write, look)
    assert done.stdout.split() == ["failed", "old", "file", "filler"] and f"{top}/file" in done.stderr


def set_aside(top):
    source = f"{top}/slurm"
    return sh_file(slurm.__name__, "set_slurm_aside.sh", source=source, target=f"{top}/saved", spent=f"{source}/gres")


def test_taking_over_deletes_nothing_that_it_could_not_save(top):
    theirs = sh("mkdir {top}/slurm; echo theirs >{top}/slurm/gres", top=top)
    done = on_a_full_disk(top, theirs, set_aside(top), sh("cat {top}/slurm/gres; ls -A {top}", top=top))
    assert done.stdout.split() == ["failed", "theirs", "filler", "slurm"]


def test_taking_over_saves_what_links_lead_to_and_keeps_an_earlier_copy(top):
    site, conf = make(top / "site"), make(top / "conf", text="theirs")
    (top / "slurm").symlink_to(site)
    (site / "slurm.conf").symlink_to(conf)
    make(site / "gres", text="devices")
    HERE.check(set_aside(top))
    conf.write_text("ours")
    HERE.check(set_aside(top))
    assert {each.name: each.read_text() for each in (top / "saved.~1~").iterdir()} == {
        "slurm.conf": "theirs",
        "gres": "devices",
    }
    assert [each.name for each in site.iterdir()] == ["slurm.conf"]


@pytest.mark.parametrize("removal", [lambda path: File(path, None), _removed_if_ours])
def test_a_node_that_leaves_deletes_nothing_in_a_share(top, share, removal):
    shared, own = (make(each / "slurm.conf", text=f"{HEADER}\n") for each in (share, top))
    (top / "slurm").symlink_to(share)
    assert not converge(UnlessShared(removal(f"{top}/slurm/slurm.conf"), (str(share),), ()))
    assert not converge(UnlessShared(removal(f"{top}/slurm/slurm.conf"), (), (f"{top}/slurm",)))
    assert converge(UnlessShared(removal(str(own)), (str(share),), ()))
    assert shared.exists() and not own.exists()


def test_a_files_name_on_a_share_cannot_pose_as_the_state_of_the_mount(share):
    make(share / "x\nsilent=yes\rsource=other", USER, text="")
    assert list(fields(seen(Mount(str(share), ("192.0.2.1:/s",))))) == ["entry"]
