"""Each file in deploys/ says what it sets up, how to run it, and which settings it reads."""

import ast
import re

import pytest

from cluster_setup.core.inventory.schema import keys_of, schema_of
from cluster_setup.features import all_features
from tests.docs.pages import ROOT

DOCSTRINGS = {
    path.name: ast.get_docstring(ast.parse(path.read_text("utf-8"))) for path in sorted(ROOT.glob("deploys/*.py"))
}
SCHEMA = schema_of(all_features())


def settings_in(docstring):
    """Return the words in backquotes, which these docstrings keep for settings."""
    return set(re.findall(r"`([^`]+)`", docstring))


def test_deploys_were_found():
    assert set(DOCSTRINGS) >= {"all.py", "custom.py", "slurm.py"}


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_the_settings_that_it_names_exist(name):
    assert "\nSettings: " in DOCSTRINGS[name]
    assert settings_in(DOCSTRINGS[name]) or name == "all.py"
    assert settings_in(DOCSTRINGS[name]) <= set(SCHEMA.keys)


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_it_shows_its_own_command_and_names_only_files_that_exist(name):
    assert f"pyinfra inventory.py deploys/{name}" in DOCSTRINGS[name]
    paths = re.findall(r"\b(?:docs|deploys)/[\w/-]+\.\w+", DOCSTRINGS[name])
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_every_setting_is_named_by_a_deploy():
    named = set().union(*map(settings_in, DOCSTRINGS.values()))
    assert {*keys_of(SCHEMA.settings), *keys_of(SCHEMA.node_settings)} - named == set()
