"""What the command loads before it can begin, which is a large part of a short run."""

import re
import subprocess
import sys

from tests.support.rig import ROOT

PROVISION = """
from cluster_setup.cli import process; process.prepare()
import cluster_setup.commands.provision.command
from cluster_setup.features import all_features; all_features()
"""
CHECKS_OR_BUNDLE = re.compile(r"cluster_setup\.features\.\w+\.(checks|check_\w+|bundle)")


def python(code):
    return subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()


def modules_after(code):
    loaded = set(python(f"{code}\nimport sys; print(*sys.modules)"))
    assert "cluster_setup.cli" in loaded
    return loaded


def test_help_loads_no_large_library():
    assert not modules_after("import cluster_setup.cli") & {"gevent", "paramiko", "pydantic", "pyinfra", "rich"}


def test_provision_loads_only_what_it_needs():
    loaded = modules_after(PROVISION)
    assert not loaded & {"invoke", "yaml", "pyinfra_cli"}
    assert not loaded & {"cluster_setup.core.diagnosis.check_run", "cluster_setup.core.bundle.web"}
    assert not list(filter(CHECKS_OR_BUNDLE.fullmatch, loaded))


def test_the_pattern_matches_the_modules_that_features_load_lazily():
    load = "for feature in all_features(): [part() for part in (feature.diagnosis, feature.bundle) if part]"
    matches = filter(None, map(CHECKS_OR_BUNDLE.fullmatch, modules_after(PROVISION + load)))
    assert {"checks", "bundle"} <= {match[1] for match in matches}


def test_the_installed_packages_are_scanned_for_plugins_once():
    count = """
from importlib import metadata
scans, distributions = [], metadata.distributions
metadata.distributions = lambda **options: scans.append(1) or distributions(**options)
"""
    inventory = "from pyinfra.api import Inventory; print(*Inventory((['n1'], {})), len(scans))"
    assert python(count + PROVISION + inventory) == ["n1", "1"]


def test_match_exec_works_without_invoke(tmp_path, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/sh")
    condition, config = tmp_path / "condition", tmp_path / "config"
    condition.write_text("#!/bin/sh\n")
    condition.chmod(0o700)
    config.write_text(f"Match exec {condition}\n  Port 2222\n")
    lookup = f"""
from pyinfra.connectors.sshuserclient.client import get_ssh_config
print(get_ssh_config({str(config)!r}).lookup("n1")["port"])
"""
    assert python(PROVISION + lookup) == ["2222"]
