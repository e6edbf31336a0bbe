"""The bundle and the survey as files, and the controller's files that a bundle carries."""

import zipfile
from hashlib import sha256

import pytest

from cluster_setup.core.bundle import files, survey_file
from cluster_setup.core.bundle.archive import Archive, packing
from cluster_setup.core.bundle.context import BundleContext
from cluster_setup.core.errors import UsageError
from cluster_setup.core.inventory import InventorySource
from cluster_setup.core.resources.downloads import member_for
from cluster_setup.features import all_features
from cluster_setup.features.conda.settings import environments_of
from tests.support.surveys import MACHINE


def cluster(directory, **settings):
    source = InventorySource("inventory.py", directory, {"all": ([("n1", {})], settings)}, all_features())
    return source.read()[1]


def test_no_changed_byte_gives_other_content_or_a_traceback(tmp_path):
    with packing(path := tmp_path / "b", "test", {}) as packer:
        packer.add_bytes("a", b"content")
    whole, refused = path.read_bytes(), 0
    for index in range(len(whole)):
        path.write_bytes(whole[:index] + bytes([whole[index] ^ 0x55]) + whole[index + 1 :])
        try:
            assert Archive(path).read("a") == b"content"
        except UsageError:
            refused += 1
    assert refused > len(whole) / 2


def test_a_newer_format_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "b", "w") as archive:
        archive.writestr("manifest.json", '{"format": 2}')
    with pytest.raises(UsageError, match="needs a newer"):
        Archive(tmp_path / "b").read("a")


def test_a_failure_keeps_the_earlier_bundle(tmp_path):
    (tmp_path / "b").write_text("earlier")
    with pytest.raises(ZeroDivisionError), packing(tmp_path / "b", "test", {}):
        raise ZeroDivisionError
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_a_url_is_found_without_its_login():
    assert member_for("https://me:secret@example.org/a") == member_for("https://example.org/a")
    assert member_for("https://example.org/a") != member_for("https://example.org/b")


def test_files_arrive_at_a_site_that_lacks_them_and_the_key_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    home, site = tmp_path / "home", tmp_path / "site"
    for name in (
        "a b.sh",
        "key",
        "w/a-1-py3-none-any.whl",
        "w/b-1-py3-none-any.whl",
        "src/setup.py",
        "src/.git/config",
    ):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"content of {name}")
    steps = [{"wheels": "./w/*.whl"}, {"folder": "src/"}]
    settings = {"conda_installer": "a b.sh", "conda_envs": {"e": {"packages": ["python"], "steps": steps}}}
    here = cluster(home, ssh_key="key", bundle="not made yet", **settings)
    site.mkdir()
    with packing(site / "b", "test", {}) as packer:
        files.collect(BundleContext(here, {}, None, packer, print, print))
    assert b"content of key" not in (content := (site / "b").read_bytes()) and b".git" not in content

    there = cluster(site, bundle="b", **settings)
    fingerprints = [[step.fingerprint for step in environments_of(each)["e"].steps] for each in (here, there)]
    assert fingerprints[0] == fingerprints[1]
    assert there.files["a b.sh"].read_text() == "content of a b.sh"
    with pytest.raises(UsageError, match="there is no file"):
        cluster(site, bundle="b", conda_installer="other.sh")


def test_a_survey_reads_the_same_as_windows_saves_it(tmp_path):
    text = survey_file.render({"N1": MACHINE, "n2": MACHINE})
    (tmp_path / "s").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert survey_file.read(tmp_path / "s") == {"n1": MACHINE, "n2": MACHINE} and text.count("munge") == 1
    (tmp_path / "s").write_text(text[:-20])
    with pytest.raises(UsageError, match="is incomplete"):
        survey_file.read(tmp_path / "s")


def test_format_1_opens_as_it_was_stored(tmp_path):
    (tmp_path / "s").write_text(
        """{"format": 1, "kinds": [{"nodes": ["n1"], "machine": {"system": "debian 12 aarch64", "release": "12",
        "architecture": "aarch64", "glibc": [2, 36], "kernel": "6.1.0-40-arm64", "manager": "apt-get",
        "package_state": "text", "packages": ["munge"], "cuda": "", "runtimes": []}}]}"""
    )
    assert survey_file.read(tmp_path / "s") == {"n1": MACHINE}
    member = f'{{"sha256": "{sha256(b"content").hexdigest()}", "size": 7}}'
    with zipfile.ZipFile(tmp_path / "b", "w") as archive:
        archive.writestr("a", "content")
        archive.writestr(
            "manifest.json", f'{{"format": 1, "made_by": "", "systems": {{}}, "members": {{"a": {member}}}}}'
        )
    assert Archive(tmp_path / "b").read("a") == b"content"
