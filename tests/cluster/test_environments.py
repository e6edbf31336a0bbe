"""Environments that a lock file pins, and one that the nodes had already."""

import json
import subprocess

import pytest

from cluster_setup.lab.installer import conda_installer
from tests.support.rig import VM_PACKAGES, rig

pytestmark = pytest.mark.slow

SMALL = {"small": {"packages": ["python=3.11"], "pip": ["idna"], "imports": "idna"}}
IDNA = "/opt/miniconda3/envs/small/bin/python -Bc 'import idna; print(idna.__version__)'"
THEIRS = "/root/miniconda3"
# Python adds to its caches whenever it runs.
UNTOUCHED = (
    f"stat -c %a /root; find {THEIRS} -name __pycache__ -prune -o ! -type d -printf '%p %m %s %T@\\n' | sort | cksum"
)


@pytest.fixture(scope="module")
def cluster():
    settings = {"slurm": False, "users": {}, "conda_installer": str(conda_installer())}
    with rig("environments", lambda: settings, nodes=2, preinstall=VM_PACKAGES) as cluster:
        yield cluster


def test_their_environment_is_checked_and_used_and_never_changed(cluster):
    for node in cluster.nodes:
        with conda_installer().open("rb") as installer:
            install = f"cat >/root/installer.sh; HOME=/root bash /root/installer.sh -b -p {THEIRS}"
            subprocess.run(cluster.lab.shell(node, install), stdin=installer, check=True)
    create = f"HOME=/root bash /root/installer.sh -b -p {THEIRS}/envs/theirs; rm -r {THEIRS}/envs/theirs/*bin/conda"
    settings = {"conda_prefix": THEIRS, "conda_envs": {"theirs": {"existing": True, "imports": "idna"}}}
    inventory = cluster.variant("theirs", **settings)

    cluster.sh("n1", create)
    refused = cluster.provision(inventory=inventory, status=1)
    assert (refused.blamed, refused.changes) == ([("conda-env-missing", ["n2"])], [])
    cluster.sh("n2", create)
    before = cluster.everywhere(UNTOUCHED)

    with_user = cluster.variant("with-user", **settings, users={"trainer": {"uid": 2000}})
    refused = cluster.provision(inventory=with_user, status=1)
    assert (refused.blamed, refused.changes) == ([("conda-unreadable", ["n1", "n2"])], [])
    assert "trainer cannot use" in refused.errors[0]["cause"]

    assert not [change for change in cluster.converge(inventory).json["changes"] if change["stage"] == "conda"]
    job = ["--env", "theirs", "--per-node", "1", "--", "python", "-c", "import sys; print(sys.prefix)"]
    assert cluster.command("run", "-i", inventory, *job).stdout.count(f"{THEIRS}/envs/theirs") == 2
    assert cluster.verify("--quick", inventory=inventory).errors == []
    assert cluster.everywhere(UNTOUCHED) == before

    extra = f"{THEIRS}/envs/theirs/lib/python3.11/site-packages/extra-1.0.dist-info"
    with cluster.broken("n2", f"mkdir {extra}", f"rmdir {extra}"):
        skewed = cluster.verify("--quick", inventory=inventory, status=1)
        assert skewed.blamed == [("version-skew", ["n2"])]
        assert "will not change it" in skewed.errors[0]["fix"]
        assert cluster.provision("--no-smoke", inventory=inventory).changes == []
    with cluster.broken("n2", f"mv {THEIRS}/envs/theirs /root/aside", f"mv /root/aside {THEIRS}/envs/theirs"):
        for flags in [], ["--no-drift"]:
            found = cluster.verify("--quick", *flags, inventory=inventory, status=1)
            assert found.blamed == [("conda-env-missing", ["n2"])]


def test_a_lock_file_decides_what_a_rebuilt_environment_has(cluster):
    path = cluster.lab.directory / "cluster.lock"
    locked = cluster.variant("locked", conda_envs=SMALL, lock_file="cluster.lock")
    cluster.provision("--no-smoke", inventory=cluster.variant("unlocked", conda_envs=SMALL))
    cluster.provision("--dry-run", inventory=locked)
    assert not path.exists()
    assert cluster.converge(locked).changes == []
    (pins,) = json.loads(path.read_text())["environments"]["small"].values()
    assert pins["pip"] == {"0": [f"idna=={cluster.sh('n2', IDNA)}"]}

    # An older lock file is checked out.
    path.write_text(older := path.read_text().replace(pins["pip"]["0"][0], "idna==3.6"))
    assert cluster.verify("--quick", inventory=locked, status=1).errors[0]["id"] == "drift-conda"
    assert cluster.converge(locked).changes == [
        ("n1", "rebuild the conda environment small"),
        ("n2", "copy the conda environment small from n1"),
    ]
    assert cluster.everywhere(IDNA) == ["3.6", "3.6"]

    cluster.everywhere("rm -r /opt/miniconda3/envs/small /opt/miniconda3/.cluster-setup")
    cluster.converge(locked)
    assert cluster.everywhere(IDNA) == ["3.6", "3.6"]
    built = cluster.sh("n2", "/opt/miniconda3/bin/conda list --explicit --name small | grep ://").split()
    assert sorted(built) == sorted(pin.partition("#")[0] for pin in pins["conda"])
    assert path.read_text() == older

    path.write_text(f"<<<<<<< HEAD\n{older}")
    assert "is damaged, at line 1" in cluster.command("provision", locked, status=2).stderr


def test_an_added_package_changes_no_other_unless_it_needs_a_rebuild(cluster):
    def provision(*packages, status=0):
        inventory = cluster.variant("growing", conda_envs={"growing": {"packages": list(packages)}})
        return cluster.provision("--no-smoke", inventory=inventory, status=status)

    def installed():
        first, second = cluster.everywhere("ls /opt/miniconda3/envs/growing/conda-meta/*.json | xargs -n 1 basename")
        assert first == second
        return set(first.split())

    provision("python")
    before = installed()
    assert provision("python", "six").changes == [
        ("n1", "update the conda environment growing"),
        ("n2", "copy the conda environment growing from n1"),
    ]
    assert [name.partition("-")[0] for name in installed() ^ before] == ["six"]
    assert "# update specs: ['six']" in cluster.sh("n1", "cat /opt/miniconda3/envs/growing/conda-meta/history")

    before = installed()
    assert "no-such-package" in provision("python", "six", "no-such-package", status=1).errors[0]["evidence"]
    assert installed() == before
    provision("python", "six", "backports.zoneinfo=0.2.1=py38*")
    assert any(name.startswith("python-3.8.") for name in installed())
