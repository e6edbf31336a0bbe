"""What `bundle` decides before it collects, and what preflight says of a bundle."""

import importlib
import re
import sys
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from cluster_setup.commands.bundle import _with_inventory_packages
from cluster_setup.commands.driver.bundle_check import bundle_findings
from cluster_setup.core.bundle.archive import Archive, packing
from cluster_setup.core.errors import UsageError
from cluster_setup.core.plan import Pending, Plan
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.resources.packages import Packages
from cluster_setup.core.resources.resource import BundleMember
from tests.support.surveys import MACHINE, resources, survey


@pytest.mark.parametrize("library", ["packaging", "rattler", "rpmfile", "solv", "tomli", "uv", "zstandard"])
def test_a_missing_library_is_an_error_with_advice(monkeypatch, tmp_path, library):
    monkeypatch.delattr("cluster_setup.commands.bundle")
    with patch.dict(sys.modules):
        for name in list(sys.modules):
            if name.startswith(f"{library}.") or re.match(r"cluster_setup\.(commands|features\.\w+)\.bundle", name):
                del sys.modules[name]
        sys.modules[library] = None
        with pytest.raises(UsageError, match=r"pip install '\.\[bundle\]'"):
            importlib.import_module("cluster_setup.commands.bundle").bundle("i.py", tmp_path / "b", None, Progress())


def test_an_older_survey_gains_what_the_stages_would_now_install(tmp_path):
    def wanted(cluster):
        return {name for each in resources(cluster, "n1", "packages") if type(each) is Packages for name in each.names}

    (fix := tmp_path / "a.patch").touch()
    steps = [{"git": "https://example.org/a", "patches": str(fix), "system_packages": "cmake"}]
    now = survey(packages=["tree"], conda_envs={"e": {"packages": ["python"], "steps": steps}})
    surveyed = MACHINE.model_copy(update={"packages": tuple(wanted(survey()))})
    assert set(_with_inventory_packages(surveyed, now.cluster, now.cluster.head).packages) == wanted(now)


@pytest.mark.parametrize(
    ("member", "system", "content", "expected"),
    [
        ("a", "debian 12 x86_64", b"content", []),
        ("b", "debian 12 x86_64", b"content", [("bundle-wrong", "the bundle lacks the thing")]),
        ("b", "rhel 9 x86_64", b"content", [("bundle-wrong", "but the bundle was made for rhel 9 x86_64")]),
        ("a", "debian 12 x86_64", b"altered", [("bundle-damaged", "is damaged")]),
    ],
)
def test_preflight_names_a_bundles_fault(tmp_path, member, system, content, expected):
    with packing(path := tmp_path / "bundle", "test", {"n1": system}) as packer:
        packer.add_bytes("a", b"content")
    path.write_bytes(path.read_bytes().replace(b"content", content))
    probers = {"n1": SimpleNamespace(seen=lambda resource: "")}
    run = SimpleNamespace(progress=Progress(), nodes=["n1"], survey=survey(["n1"]), probers=probers)
    resource = SimpleNamespace(bundled=lambda seen: [BundleMember(member, "the thing")])
    plans = {"n1": Plan([Pending("conda", resource, "build it")])}
    found = bundle_findings(run, Archive(path), plans)
    for finding, (id, ending) in zip(found, expected, strict=True):
        assert finding.id == id and finding.cause.endswith(ending)
