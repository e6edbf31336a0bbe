"""A feature is added or taken away by its own files and one line. Each test edits a copy of the project."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.rig import ROOT
from tests.support.toy import add_toy_feature, edit_feature_list

_TRY_TOY = """
import json, sys
from tests.support.surveys import all_checks, survey, text
print(json.dumps([text(survey(motd="Welcome"), "n2", "motd", "/etc/motd"), [check.name for check in all_checks()]]))
"""


@pytest.fixture
def project(tmp_path):
    for name in ("cluster_setup", "tests", "inventories"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "Vagrantfile"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def python(project, *arguments):
    """Python finds the copy first, since it is in the working directory."""
    done = subprocess.run([sys.executable, *arguments], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def test_a_new_feature_brings_its_setting_stage_and_check(project):
    add_toy_feature(project)
    content, checks = json.loads(python(project, "-c", _TRY_TOY))
    assert content == "Welcome\n" and "motd" in checks
    assert "motd" in python(project, "-m", "cluster_setup", "provision", "--help")


@pytest.mark.slow
def test_the_other_unit_tests_pass_without_scow(project):
    shutil.rmtree(project / "cluster_setup/features/scow")
    edit_feature_list(project, '    "scow",\n', "")
    assert "scow" not in python(project, "-m", "cluster_setup", "provision", "--help")
    said = python(project, "-m", "pytest", "-q", "tests/unit", "--ignore=tests/unit/features/scow")
    assert " passed" in said
