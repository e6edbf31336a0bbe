"""A feature's own declarations decide how the text of its settings is judged."""

# ruff: noqa: RUF001 (The look-alike characters are what is tested.)
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import Field

from cluster_setup.core.errors import UsageError
from cluster_setup.core.feature import Feature
from cluster_setup.core.inventory import load
from cluster_setup.core.inventory.markers import FILE_PATH, FREE_TEXT
from cluster_setup.core.inventory.values import ControllerPath, Line, Model, NodeName


class Page(Model):
    caption: Annotated[Line, FREE_TEXT] | None = None
    theme: Line | None = None


class WikiSettings(Model):
    wiki_title: Annotated[Line, FREE_TEXT] | None = None
    wiki_logo: ControllerPath | None = None
    wiki_labels: dict[str, Annotated[Line, FREE_TEXT]] = Field(default={})
    wiki_pages: dict[str, Page] = Field(default={})
    wiki_plugins: tuple[Line, ...] = ()


class WikiNodeSettings(Model):
    wiki_caches: Annotated[tuple[Line, ...], FILE_PATH] = ()
    wiki_hosts: tuple[NodeName, ...] = ()


WIKI = Feature(name="wiki", settings=WikiSettings, node_settings=WikiNodeSettings)
TEXT = "a（1）"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("group_data").mkdir()


def read(name, text):
    """Return the cluster, and its first host's data."""
    Path(name).write_text(text, "utf-8")
    inventory, cluster = load(name, (WIKI,)).read()
    return cluster, next(iter(inventory)).data.dict()


def from_yaml(key, value):
    return read("i.yml", f"hosts: [n1]\n{key}: {value!r}")[1][key]


def from_unquoted_yaml(key, value):
    return read("i.yml", f"hosts: [n1]\n{key}: {value}".replace("'", ""))[1][key]


def from_python(key, value):
    return read("i.py", f"a = (['n1'], {{{key!r}: {value!r}}})")[1][key]


def from_group_data(key, value):
    Path("group_data/all.py").write_text(f"{key} = {value!r}", "utf-8")
    return read("i.yml", "hosts: [n1]")[1][key]


each_reader = pytest.mark.parametrize("reader", [from_yaml, from_unquoted_yaml, from_python, from_group_data])


@each_reader
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("wiki_title", TEXT),
        ("wiki_logo", TEXT),
        ("wiki_caches", [TEXT]),
        ("wiki_labels", {"mine": TEXT}),
        ("wiki_pages", {"mine": {"caption": TEXT}}),
    ],
)
def test_free_text_and_paths_may_have_stray_characters(reader, key, value, capsys):
    assert reader(key, value) == value
    assert ("warning: line 2: there is a （" in capsys.readouterr().err) == (reader is from_unquoted_yaml)


@each_reader
@pytest.mark.parametrize(("key", "value"), [("wiki_plugins", [TEXT]), ("wiki_pages", {"mine": {"theme": TEXT}})])
def test_other_settings_may_not(reader, key, value):
    with pytest.raises(UsageError, match="there is a （"):
        reader(key, value)


def test_curly_quotes_around_free_text_are_refused():
    with pytest.raises(UsageError, match="line 2: there is a “"):
        read("i.yml", "hosts: [n1]\nwiki_title: “集群”")


def test_only_free_text_may_have_an_invisible_character():
    assert from_python("wiki_title", "a\u200bb") == "a\u200bb"
    with pytest.raises(UsageError, match="there is an invisible"):
        from_python("wiki_logo", "a\u200bb")


def test_a_group_may_be_the_value_only_of_a_setting_that_names_hosts():
    assert list(read("i.py", "w = ['n2']\nc = (['n1'], {'wiki_hosts': w})")[0].by_name) == ["n2", "n1"]
    with pytest.raises(UsageError, match="w: is both a group of hosts and a value of `wiki_plugins`"):
        read("i.py", "w = ['n2']\nc = (['n1'], {'wiki_plugins': w})")
