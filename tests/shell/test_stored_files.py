"""An image, a build of Slurm or conda's installer that fails half way harms nothing that was there."""

import os
import tarfile
from contextlib import nullcontext
from hashlib import sha256
from types import SimpleNamespace

import pytest

from cluster_setup.core.remote import NodeError
from cluster_setup.core.remote.relay import Relay
from cluster_setup.core.resources import downloads
from cluster_setup.core.resources.downloads import Network
from cluster_setup.core.shell import sh
from cluster_setup.features.conda.access import Readable
from cluster_setup.features.conda.installation import Conda
from cluster_setup.features.containers import resources as image
from cluster_setup.features.containers.image import Image
from cluster_setup.features.containers.resources import CopiedImage, FetchedImage, LoadedImage, StoredImage
from cluster_setup.features.slurm import build as slurm_build
from cluster_setup.features.slurm.build import Build, BuiltSlurm, InstalledSlurm
from tests.support.chroot import serving
from tests.support.local_node import LocalNode, needs_root, program, rsync_from, small_disk, tree

MANIFEST = "lib/slurm/cluster-setup.sha256"
NO_SYSTEM = sh("ldconfig() { :; }; systemctl() { :; }; restorecon() { :; }")


def stored(version):
    return StoredImage("i", Image(source=f"docker://registry.example/i:{version}"), "apptainer")


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.setattr(image, "IMAGES", str(images := tmp_path / ".cluster-setup/images"))
    LocalNode().check(stored(1).made_by(sh('echo old >"$new"')))
    return images


def test_a_new_image_takes_the_old_ones_place(images):
    LocalNode().check(stored(2).made_by(sh('echo new >"$new"')))
    assert tree(images) == {"i.sif": "new\n", stored(2).file: "new\n"}


@pytest.mark.parametrize("command", ['false; echo new >"$new"', ': >"$new"', 'echo half >"$new"; kill -TERM $$'])
def test_an_image_that_was_not_made_whole_replaces_nothing(images, command):
    with pytest.raises(NodeError):
        LocalNode().check(stored(2).made_by(sh(command)))
    assert tree(images) == {"i.sif": "old\n", stored(1).file: "old\n"}


def test_an_image_is_copied_only_as_the_survey_saw_it(images, tmp_path):
    (theirs := tmp_path / "theirs").write_text("cut\n")
    os.utime(theirs, (7, 7))
    with pytest.raises(NodeError):
        CopiedImage(stored(2), "n2", "n1", "holder", "400,7").apply(LocalNode(rsync_from(theirs)), "")
    assert (images / "i.sif").read_text() == "old\n"
    CopiedImage(stored(2), "n2", "n1", "holder", "4,7").apply(LocalNode(rsync_from(theirs)), "")
    assert (images / "i.sif").read_text() == "cut\n"


@pytest.mark.parametrize("content", [b"right", b"wrong"])
def test_a_download_is_kept_only_if_it_has_its_checksum(images, tmp_path, monkeypatch, content):
    monkeypatch.setattr(downloads, "CACHE", str(cache := images.with_name("cache")))
    with tarfile.open(archive := tmp_path / "i.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("manifest.json"))
    checksum = sha256(archive.read_bytes() if content == b"right" else content).hexdigest()
    node = LocalNode(sh('apptainer() { echo "${4%%:*}" >"$3"; }'))
    node.fleet = SimpleNamespace(relay=lambda *_: Relay(None, lambda _: True))
    with serving(tmp_path) as url, nullcontext() if content == b"right" else pytest.raises(NodeError, match="expected"):
        wanted = StoredImage("i", Image.model_construct(source=f"{url}/i.tar", sha256=checksum), "apptainer")
        FetchedImage(wanted, Network(None, (), "", ""), "n1", "x86_64").apply(node, "")
    assert ((images / "i.sif").read_text(), tree(cache)) == ("docker-archive\n" if content == b"right" else "old\n", {})


def test_the_first_image_that_was_loaded_gets_both_tags(tmp_path):
    docker = sh(
        """docker() { if [ "$1" = load ]; then printf 'Loaded image(s): a,b\\nLoaded image: c\\n'
        else echo "$*" >>{said}; fi; }""",
        said=tmp_path / "said",
    )
    loaded = StoredImage("i", stored(1).image, "docker")
    LoadedImage(loaded, "root").apply(LocalNode(docker), "")
    tags = ("latest", loaded.image.fingerprint)
    assert (tmp_path / "said").read_text().splitlines() == [f"tag a {loaded.reference}:{tag}" for tag in tags]


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    (cache := tmp_path / ".cluster-setup").mkdir()
    for name, path in {"PREFIX": tmp_path / "local", "CACHE": cache, "_WORK": cache / "slurm-build"}.items():
        monkeypatch.setattr(slurm_build, name, str(path))
    return tmp_path / "local"


def slurm(directory, version, plugin, size=1):
    """A build that is in the cache."""
    build, staged = Build(SimpleNamespace(name=version), "any"), directory / version
    program(staged / "sbin/slurmd", f"echo slurm {version}")
    program(staged / "lib/slurm" / plugin, "#" * size)
    sums = "".join(f"{sha256(text.encode()).hexdigest()}  {name}\n" for name, text in tree(staged).items())
    (staged / MANIFEST).write_text(f"# {build.name}\n# slurm {version}\n{sums}")
    with tarfile.open(build.path, "w:gz") as tar:
        for name in tree(staged):
            tar.add(staged / name, name)
    return InstalledSlurm(build, "n1", None, lambda _: None)


def test_another_slurm_removes_only_the_last_ones_files(prefix, tmp_path):
    program(prefix / "lib/slurm/sites.so", "")
    slurm(tmp_path, "1", "old.so").apply(LocalNode(NO_SYSTEM), "")
    (new := slurm(tmp_path, "2", "new.so")).apply(LocalNode(NO_SYSTEM), "")
    assert set(tree(prefix)) == {MANIFEST, "lib/slurm/new.so", "lib/slurm/sites.so", "sbin/slurmd"}
    assert new.compare(LocalNode().check(new.probe().text)) is None


@needs_root
def test_a_slurm_that_does_not_fit_leaves_the_installed_one(prefix, tmp_path):
    with small_disk(prefix):
        slurm(tmp_path, "1", "old.so").apply(LocalNode(NO_SYSTEM), "")
        before = tree(prefix)
        with pytest.raises(NodeError):
            slurm(tmp_path, "2", "new.so", size=2 << 20).apply(LocalNode(NO_SYSTEM), "")
        assert tree(prefix) == before


@pytest.mark.parametrize("plugins", ["auth_munge mpi_pmix accounting_storage_mysql", "auth_munge"])
def test_slurm_is_built_and_packed_only_with_its_plugins(prefix, tmp_path, plugins):
    source, staged = tmp_path / "source", f"{slurm_build._WORK}/staged{prefix}"
    for name in ("META", "src/slurmd/x", "etc/slurmctld.service", "etc/slurmd.service", "etc/slurmdbd.service"):
        program(source / name, "echo slurm 1")
    makes = f"for each in {plugins}; do install -D META {staged}/lib/slurm/$each.so; done"
    program(source / "configure", f"{makes}; install -D META {staged}/sbin/slurmd")
    with tarfile.open(tarball := tmp_path / "source.tar", "w") as tar:
        tar.add(source, "slurm")
    build = Build(SimpleNamespace(name="1", deliver=lambda *_: str(tarball)), "any")
    node = LocalNode(NO_SYSTEM, sh("make() { :; }; nice() { :; }"))
    if "pmix" not in plugins:
        with pytest.raises(NodeError) as error:
            BuiltSlurm(build, "n1").apply(node, "")
        assert "without the plugin mpi_pmix" in error.value.evidence
        return
    BuiltSlurm(build, "n1").apply(node, "")
    InstalledSlurm(build, "n1", None, lambda _: None).apply(node, "")
    assert node.run(build.is_installed).ok


def test_conda_counts_as_installed_only_once_its_installer_has_succeeded(tmp_path):
    prefix, installer, node = tmp_path / "conda", tmp_path / "installer.sh", LocalNode()
    conda = Conda(str(prefix), SimpleNamespace(deliver=lambda *_: str(installer)), "n1")
    (prefix / "lost+found").mkdir(parents=True)
    assert node.check(conda.probe().text) == ""
    makes = 'false; install -D /bin/true "$4/bin/conda$unset"; install -D /dev/null "$4/etc/profile.d/conda.sh"'
    program(installer, f"{makes}; exit 1")
    with pytest.raises(NodeError):
        conda.apply(node, "")
    assert node.check(conda.probe().text) == "unfinished\n"
    program(installer, makes)
    conda.apply(node, "")
    assert node.check(conda.probe().text) == "installed\n"
    assert {path.name for path in prefix.iterdir()} == {"bin", "etc", "lost+found"}


@needs_root
def test_a_user_and_a_group_that_have_yet_to_be_made_are_tried_as_nobody(tmp_path):
    tmp_path.chmod(0o700)
    users = {"no-such-user": ["no-such-group"], "root": []}
    assert LocalNode().check(Readable("/usr", ["/usr/envs/e"], users).probe().text) == ""
    (blocked,) = LocalNode().check(Readable(str(tmp_path), [], users).probe().text).splitlines()
    assert blocked.startswith("no-such-user drwx------ root:root /")
