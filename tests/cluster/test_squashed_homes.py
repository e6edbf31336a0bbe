"""Homes on real NFS that squashes root, and a node that then leaves. It needs VMs, but no Slurm."""

import pytest

from tests.support.faults import Fault, run_course
from tests.support.journey import assert_plain_ssh
from tests.support.rig import VM_PACKAGES, rig

pytestmark = pytest.mark.slow

HOME = "/srv/share/homes/trainer"


@pytest.fixture(scope="module")
def cluster():
    settings = {"users": {"trainer": {"home": HOME}}, "nfs_root_squash": True, "slurm": False}
    with rig("squash", lambda: settings, nodes=2, vm=True, preinstall=VM_PACKAGES) as cluster:
        cluster.first = cluster.provision().json
        yield cluster


def test_the_user_has_one_key_and_trains(cluster):
    assert [job["status"] for job in cluster.first["smoke"]["jobs"]] == ["passed"]
    assert "Permission denied" in cluster.sh("n2", f"ls {HOME} 2>&1", status=2)
    assert cluster.sh("n2", "id -u; cd .ssh; ls id*", "trainer").split() == ["2000", "id_ed25519", "id_ed25519.pub"]
    assert_plain_ssh(cluster)
    assert cluster.provision("--no-smoke").changes == []


def test_a_client_mends_and_rolls_back_the_users_files_as_the_user(cluster):
    cluster.sh("n1", "echo : mine >.bashrc; chmod 640 .ssh/id_ed25519", "trainer")
    assert len(cluster.provision("--no-smoke", "--limit", "n2", "--only", "ssh,mpi").changes) == 2
    assert cluster.command("rollback", cluster.inventory, "--json").changes == [("n2", f"restore {HOME}/.bashrc")]
    assert cluster.sh("n1", "cat .bashrc; stat -c %a .ssh/id_ed25519", "trainer").split() == [":", "mine", "600"]
    cluster.provision("--no-smoke", "--only", "mpi")


def test_a_dead_server_is_one_error_although_the_job_users_home_hangs(cluster):
    run_course(cluster, Fault("systemctl stop nfs-server", "nfs-server is stopped", on="n1"))


def test_a_removed_node_loses_the_share_and_the_files_stay(cluster):
    cluster.command("remove", "-i", cluster.inventory, "n2", "--undo")
    assert cluster.sh("n2", "grep /srv/share /proc/mounts /etc/fstab", status=1) == ""
    assert cluster.sh("n1", "exportfs -v") == ""
    cluster.sh("n2", "! mount -t nfs -o vers=4 198.18.0.11:/srv/share /mnt")
    assert cluster.sh("n1", "grep -c cluster-setup/env.sh .bashrc; ssh n1 uname -n", "trainer").split() == ["1", "n1"]
