"""The stage `packages` with a real dnf and rpm. The node is a Debian that calls itself Rocky, and whose sh is bash.

The packages are empty, but have the real names, and come from a real signed repository.
"""

import shlex

import pytest

from tests.support.rig import rig
from tests.support.rocky import NAMES, SLURM, TOOLS, disguise, publish
from tests.support.samples import sample

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with rig("rpm", lambda: {"users": {}}, nodes=1, preinstall=TOOLS) as cluster:
        disguise(cluster)
        base = NAMES - SLURM - {"curl", "pmix-devel"} | {"curl-minimal", "rival"}
        publish(cluster, "baseos", base, extra={"curl-minimal": "Provides: curl", "rival": "Conflicts: rsync"})
        publish(cluster, "crb", ["pmix-devel"])
        publish(cluster, "site", SLURM)
        yield cluster


def site(cluster, **settings):
    repository = {"url": "file:///srv/share/site", "key": str(cluster.lab.directory / "share/site.asc")}
    return cluster.variant(repositories={"site": repository}, **settings)


def install(cluster, inventory, **options):
    return cluster.provision("--only", "packages", "--no-smoke", inventory=inventory, **options)


def test_preflight_says_that_there_is_no_slurm(cluster):
    answer = install(cluster, None, status=1)
    assert (answer.blamed, answer.changes) == ([("slurm-unavailable", ["n1"])], [])
    assert "epel-release" in answer.errors[0]["fix"]


def test_the_users_repository_supplies_it_in_one_transaction(cluster):
    cluster.converge(site(cluster), "--only", "packages")
    cluster.sh("n1", "rpm --query slurm-slurmd slurm-slurmctld pmix-devel openmpi-devel curl-minimal")
    assert len(set(cluster.sh("n1", "rpm --query --queryformat '%{INSTALLTID} ' slurm rsync openmpi").split())) == 1


def test_the_slurm_conf_that_a_package_brings_is_nobodys_configuration(cluster):
    def is_foreign():
        findings = cluster.provision("--dry-run", "--only", "slurm", inventory=site(cluster), status=None).errors
        return "slurm-foreign" in [finding["id"] for finding in findings]

    assert not is_foreign()
    with cluster.broken("n1", "echo ClusterName=mine >>/etc/slurm/slurm.conf", "rm /etc/slurm/slurm.conf"):
        assert is_foreign()


def test_a_removed_package_comes_back(cluster):
    cluster.sh("n1", "rpm --erase rsync")
    assert install(cluster, site(cluster)).changes == [("n1", "install rsync")]


@pytest.mark.parametrize("name", ["no-such-package", "rival"])
def test_what_cannot_be_had_without_harm_stops_preflight(cluster, name):
    answer = install(cluster, site(cluster, packages=[name]), status=1)
    assert answer.blamed == [("no-package-source", ["n1"])] and name in answer.errors[0]["evidence"]


def test_a_held_lock_is_waited_for_and_named(cluster):
    cluster.sh("n1", "rpm --erase rsync")
    lock = "/var/lib/dnf/rpmdb_lock.pid"
    hold = f"systemd-run --unit holder sh -c 'echo $$$$ >{lock}; exec sleep 60'; sleep 1"
    with cluster.broken("n1", hold, f"systemctl stop holder; rm {lock}"):
        (error,) = install(cluster, site(cluster, package_lock_timeout=1), status=1).errors
    assert "sleep (PID" in error["evidence"]


def test_the_users_own_files_replace_it(cluster):
    publish(cluster, "built", SLURM, version="24.11")
    cluster.converge(
        site(cluster, slurm_packages=str(cluster.lab.directory / "share/built/noarch/*.rpm")), "--only", "packages"
    )
    assert cluster.sh("n1", "rpm --query slurm-slurmd") == "slurm-slurmd-24.11-1.noarch"


def test_driver_packages_are_held_until_the_inventory_names_others(cluster):
    names = ["nvidia-driver-570", "nvidia-driver-580"]
    publish(cluster, "baseos", names, extra={names[1]: f"Conflicts: {names[0]}"})
    table = shlex.quote(sample("nvidia/nvidia-smi-query_H200_590.48.01.csv"))
    tool = "printf '#!/bin/sh\\ncat /table\\n' >/usr/bin/nvidia-smi; chmod +x /usr/bin/nvidia-smi"
    cluster.sh("n1", f"printf %s {table} >/table; {tool}; mknod /dev/nvidia0 c 1 3")
    cluster.converge(site(cluster, nvidia_packages=names[0]), "--only", "packages,accelerator")
    publish(cluster, "baseos", names[:1], version="2")
    assert (
        cluster.sh("n1", "dnf -y --refresh upgrade >&2; rpm --query nvidia-driver-570")
        == "nvidia-driver-570-1-1.noarch"
    )
    cluster.converge(site(cluster, nvidia_packages=names[1]), "--only", "packages,accelerator")
    assert cluster.sh("n1", "rpm --query --all 'nvidia*'") == "nvidia-driver-580-1-1.noarch"
