import pytest

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.lab import cache


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "CACHE", tmp_path / ".cluster-setup")


def writes(name):
    return lambda directory: (directory / name).touch()


def contents(entry):
    return [file.name for file in entry.iterdir()]


def test_an_entry_is_built_once():
    cache.cached("image", writes("first"))
    assert contents(cache.cached("image", writes("second"))) == ["first"]


def test_an_interrupted_build_does_not_count():
    def interrupted(directory):
        (directory / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached("image", interrupted)
    assert contents(cache.cached("image", writes("whole"))) == ["whole"]


def test_what_a_killed_build_left_is_discarded():
    (cache.CACHE / "image.partial/half").mkdir(parents=True)
    assert contents(cache.cached("image", writes("whole"))) == ["whole"]


def test_purging_follows_no_link(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/thesis").touch()
    cache.cached("image", lambda directory: (directory / "link").symlink_to(tmp_path / "work"))
    (cache.CACHE / "link").symlink_to(tmp_path / "work")
    (cache.CACHE / "image.partial/half").mkdir(parents=True)
    cache.purge()
    assert (contents(tmp_path), contents(tmp_path / "work")) == (["work"], ["thesis"])


def test_an_entry_that_a_purge_could_not_finish_does_not_count(monkeypatch):
    def fail(path):
        raise ClusterSetupError("the disk failed")

    cache.cached("image", writes("first"))
    (cache.CACHE / "image.lock").unlink()
    with monkeypatch.context() as patch, pytest.raises(ClusterSetupError):
        patch.setattr(cache, "remove_tree", fail)
        cache.purge()
    assert contents(cache.cached("image", writes("second"))) == ["second"]
