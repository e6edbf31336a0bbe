import pytest

from cluster_setup.lab import cache


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "CACHE", tmp_path / "cache")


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
