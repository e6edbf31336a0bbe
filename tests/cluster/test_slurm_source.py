"""Slurm 24.11, built from its source on Debian 12. The tests are the chapters of one story."""

import tarfile

import pytest

from cluster_setup.lab.sources import debian_mirror
from tests.support.journey import assert_trained
from tests.support.rig import VM_PACKAGES, rig

pytestmark = pytest.mark.slow

TARBALL = "pool/main/s/slurm-wlm/slurm-wlm_24.11.5.orig.tar.gz"
SHA256 = "e1a5547edd212c38b5e3230a284133f777b32746551f094aaa81cc4af375e332"
INSTALL = "install the Slurm from source in /usr/local"


def from_source():
    mirror = debian_mirror() or "http://deb.debian.org/debian"
    return {"slurm_source": f"{mirror.rstrip('/')}/{TARBALL}", "slurm_source_sha256": SHA256}


@pytest.fixture(scope="module")
def cluster():
    with rig("slurm-source", from_source, nodes=2, preinstall=VM_PACKAGES) as cluster:
        cluster.everywhere("apt-get purge --yes --autoremove 'slurm*'; ! command -v srun")
        cluster.alone = cluster.variant("alone", hosts={"n1": {}})
        yield cluster


def builds(answer):
    return [node for node, what in answer.changes if what.startswith("build Slurm")]


def test_a_tarball_of_something_else_is_named_as_that(cluster, tmp_path):
    with tarfile.open(tmp_path / "other.tar.gz", "w:gz") as archive:
        archive.add(__file__, "other/README")
    settings = {"slurm_source": str(tmp_path / "other.tar.gz"), "slurm_source_sha256": None}
    (error,) = cluster.provision(inventory=cluster.variant(hosts={"n1": {}}, **settings), status=1).errors
    assert "not Slurm's source" in error["evidence"]


def test_it_is_built_once_and_a_later_node_gets_the_same(cluster):
    assert builds(cluster.provision("--dry-run")) == ["n1"]
    assert builds(cluster.converge(cluster.alone)) == ["n1"]
    answer = cluster.converge(None, "--limit", "n2")
    assert builds(answer) == [] and ("n2", INSTALL) in answer.changes
    assert cluster.everywhere("srun -V", user="trainer") == ["slurm 24.11.5"] * 2
    assert len(set(cluster.everywhere("sha256sum /usr/local/sbin/slurmd /usr/local/lib/slurm/cgroup_v2.so"))) == 1
    cluster.sh("n2", "dpkg --status libmariadb-dev", status=1)


def test_it_runs_the_smoke_job(cluster):
    assert_trained(cluster.provision().json, 2, programs=("mpi",))
    assert cluster.verify("--quick").errors == []


def test_half_an_installation_does_not_count_and_needs_no_new_build(cluster):
    cluster.everywhere("rm /var/cache/cluster-setup/slurm-*.tar.gz")
    assert cluster.verify("--quick").errors == []
    cluster.sh("n2", "rm /usr/local/bin/sacct; truncate -s 100 /usr/local/bin/sbatch")
    assert cluster.converge().changes == [("n1", "pack its Slurm for other nodes"), ("n2", INSTALL)]


def test_accounting_and_the_health_check_are_added_later(cluster):
    """By now the controller has drawn a number for the cluster, which the new database does not know."""
    inventory = cluster.variant(accounting=True, health_check=True, slurm_extra=["HealthCheckInterval=3600"])
    assert ("n1", "have slurmctld take the cluster's number from the database") in cluster.converge(inventory).changes
    assert_trained(cluster.provision(inventory=inventory).json, 2, programs=("mpi",))
    listed = "until sacct -XnP -o jobname,state | grep smoke.*COMPLETED; do sleep 0.5; done"
    cluster.sh("n2", f"timeout 30 sh -c '{listed}'", "trainer")

    with cluster.broken("n2", "chmod 755 /dev/shm", "chmod 1777 /dev/shm"):
        cluster.sh("n2", "/etc/cluster-setup/slurm-health-check", status=1)
    assert cluster.sh("n1", "sinfo -h -n n2 -o '%T %u'") == "drained slurm"
    (change,) = cluster.provision("--no-smoke", inventory=inventory).changes
    assert change[1].startswith("resume n2 in Slurm (health check: ")
    assert cluster.verify("--quick", inventory=inventory).errors == []
