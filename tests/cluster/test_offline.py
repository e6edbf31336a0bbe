"""Bare nodes with no way out, provisioned from a bundle that was made where they cannot be reached."""

import json
import shutil
import zipfile

import pytest

from cluster_setup.lab.installer import conda_installer
from tests.support.journey import assert_trained
from tests.support.rig import TORCH, rig

pytestmark = pytest.mark.slow

PACKAGES = [
    pytest.param(["python=3.11"], id="python", marks=pytest.mark.every_ci),
    pytest.param(TORCH["train"]["packages"], id="pytorch"),
]


@pytest.fixture(scope="module", params=PACKAGES)
def site(tmp_path_factory, request):
    """n3 arrives after the survey. The installer is only on the connected machine."""
    directory = tmp_path_factory.mktemp("offline")
    installer, survey, bundle = (directory / name for name in ("installer.sh", "survey.json", "site.bundle"))
    shutil.copy(conda_installer(), installer)
    envs = {"train": {"packages": request.param, "pip": ["tabulate"], "imports": ["tabulate"]}}
    settings = {"conda_installer": str(installer), "conda_envs": envs, "proxy": None, "bundle": str(bundle)}
    settings["monitoring"] = "pytorch-cpu" in request.param  # Only in the slow tier.
    with rig("offline", lambda: settings) as cluster:
        cluster.stop_proxy()
        cluster.two, cluster.bundle = cluster.variant("two", hosts={"n1": {}, "n2": {}}), bundle
        cluster.command("survey", cluster.two, "-o", survey)
        elsewhere = cluster.variant("elsewhere", ssh_key="/no/such/key")
        made = cluster.outside("bundle", elsewhere, "--survey", survey, "-o", bundle, "--json").json
        assert [(each["id"], each["nodes"]) for each in made["findings"]] == [("not-surveyed", ["n3"])]
        installer.unlink()
        yield cluster


def refusal(site, status=1, **settings):
    answer = site.provision(inventory=site.variant(hosts={"n1": {}, "n2": {}}, **settings), status=status)
    assert answer.changes == [] and site.sh("n1", "id trainer", status=1) == ""
    return [(error["id"], error["cause"]) for error in answer.errors]


def test_a_damaged_bundle_is_refused_before_any_change(site, tmp_path):
    copy = shutil.copy(site.bundle, tmp_path / "copy")
    with zipfile.ZipFile(copy) as archive:
        packages = (member for member in archive.infolist() if not member.filename.startswith("files/"))
        biggest = max(packages, key=lambda member: member.file_size)
        assert json.loads(archive.read("manifest.json"))["format"] == 1
    with copy.open("r+b") as file:
        file.seek(biggest.header_offset + biggest.file_size // 2)
        file.write(b"one flipped sector")
    assert [id for id, _ in refusal(site, bundle=str(copy))] == ["bundle-damaged"]
    with copy.open("r+b") as file:
        file.truncate(1 << 20)
    assert "is incomplete" in refusal(site, status=2, bundle=str(copy))[0][1]


def test_a_bundle_for_something_else_is_refused_before_any_change(site):
    ((id, cause),) = refusal(site, conda_envs={"train": {"packages": ["python=3.12"]}})
    assert id == "bundle-wrong" and "train" in cause
    assert len(refusal(site, packages=["tree"])) == 1
    edit = "sed -i --follow-symlinks '/^VERSION_ID/s/{}/{}/' /etc/os-release"
    with site.broken("n2", edit.format(12, 13), edit.format(13, 12)):
        ((id, cause),) = refusal(site, slurm=False)
    assert (id, cause) == (
        "bundle-wrong",
        "the node runs debian 13 x86_64, but the bundle was made for debian 12 x86_64",
    )


def test_it_trains_with_the_proxy_stopped(site):
    sources = "find /etc/apt /var/lib/apt/lists -type f ! -name lock | sort | xargs sha256sum"
    before = site.everywhere(sources)
    has_pytorch = "pytorch-cpu" in site.settings["conda_envs"]["train"]["packages"]
    assert_trained(site.provision(inventory=site.two).json, 2, programs=["mpi", "pytorch"] if has_pytorch else ["mpi"])
    assert site.everywhere(sources) == before
    assert site.provision("--no-smoke", inventory=site.two).changes == []


def test_a_later_node_joins_from_the_same_bundle(site):
    site.provision("--limit", "n3", "--no-smoke")
    assert site.sh("n1", "srun -w n3 /opt/miniconda3/envs/train/bin/python -c 'import tabulate'", "trainer") == ""
