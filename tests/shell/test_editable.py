"""Root installs what the owner of an editable folder has built, and trusts none of it."""

import os
import shutil
from pathlib import Path
from tempfile import mkdtemp

import pytest

from cluster_setup.core.remote import NodeError
from cluster_setup.core.resources.downloads import Network
from cluster_setup.core.shell import lines, sh
from cluster_setup.features.conda.environment import CondaEnv
from cluster_setup.features.conda.recipe import Recipe
from cluster_setup.features.conda.steps import Step
from tests.support.local_node import LocalNode, needs_root, program

pytestmark = needs_root
NOBODY, SITE = 65534, "lib/python3.11/site-packages"


@pytest.fixture
def root():
    """Not pytest's own, which only root can enter."""
    root = Path(mkdtemp())
    root.chmod(0o755)
    for each in (f"env/{SITE}", "folder", "tmp"):
        (root / each).mkdir(parents=True)
    os.chown(root / "folder", NOBODY, NOBODY)
    program(root / "etc/profile.d/conda.sh", "conda() { :; }")
    (root / "env" / SITE / "easy-install.pth").write_text("earlier\n")
    yield root
    shutil.rmtree(root)


def install(root, build, folder="folder"):
    """`build` is what pip does, in the site-packages of the prefix that it is given."""
    program(root / "env/bin/python", f'cd "$HOME/{SITE}" && {build}')
    env = CondaEnv.model_construct(steps=(Step.model_construct(editable=str(root / folder)),))
    recipe = Recipe(env, str(root), str(root / "env"), Network(None, (), "", ""), "", "x86_64", (), "root")
    LocalNode().check(lines(sh("env={root}/env; export TMPDIR={root}/tmp", root=root), recipe.script()))


def test_the_owner_builds_and_the_result_is_roots(root):
    install(root, "id -u >built; chmod 6777 built; echo later >easy-install.pth")
    built = root / "env" / SITE / "built"
    assert (built.read_text(), built.stat().st_uid, built.stat().st_mode & 0o7777) == (f"{NOBODY}\n", 0, 0o755)
    assert built.with_name("easy-install.pth").read_text() == "later\nearlier\n"


@pytest.mark.parametrize("build", ["ln -s {}/roots easy-install.pth", "mkfifo pipe"])
def test_a_link_or_a_special_file_is_not_installed(root, build):
    (root / "roots").write_text("root's\n")
    with pytest.raises(NodeError) as error:
        install(root, build.format(root))
    assert "links or special files" in error.value.evidence
    assert (root / "roots").read_text() == "root's\n"
    assert [path.name for path in (root / "env" / SITE).iterdir()] == ["easy-install.pth"]


def test_a_users_link_does_not_make_root_the_builder(root):
    (root / "folder/link").symlink_to(root / "etc")
    os.lchown(root / "folder/link", NOBODY, NOBODY)
    with pytest.raises(NodeError) as error:
        install(root, f"touch {root}/built", folder="folder/link")
    assert "is a user's link" in error.value.evidence and not (root / "built").exists()
