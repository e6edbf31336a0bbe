"""What only a real kernel can show: NFS, clocks, cgroups, limits, a firewall and a reboot."""

import sys

import pytest

from tests.support import journey

pytestmark = pytest.mark.slow


def test_the_first_run_ends_with_training(first_run):
    journey.assert_trained(first_run[1].json, 2, programs=["mpi"])


def test_the_second_run_changes_nothing(cluster):
    journey.assert_second_run_is_idle(cluster)


def test_a_file_written_on_the_client_appears_on_the_server(cluster):
    cluster.sh("n2", "echo hello >/srv/share/note", "trainer")
    assert cluster.sh("n2", "stat -f -c %T /srv/share/note") == "nfs"
    assert cluster.sh("n1", "cat /export/work/note /srv/share/note").split() == ["hello", "hello"]
    assert cluster.sh("n1", "stat -c '%a %G' /export/work") == "3775 cluster-share"
    assert (
        cluster.sh("n1", "awk '$1 == \"/export/work\" { print $2 }' /var/lib/nfs/etab | cut -d '(' -f 1")
        == "198.18.0.12"
    )


def test_further_shares_have_their_own_servers_and_rules(cluster):
    cluster.sh("n1", "touch /data/mine", "trainer")
    assert "Permission denied" in cluster.sh("n1", "touch /data/roots 2>&1", status=1)
    assert "Read-only" in cluster.sh("n2", "cat /models/file && touch /models/more 2>&1", status=1)


def test_a_home_can_be_on_the_share(cluster):
    assert cluster.sh("n2", "ssh n1 hostname", "guest") == "n1"


def test_the_worker_has_the_heads_time(cluster):
    assert "198.18.0.11" in cluster.sh("n2", "chronyc -n tracking")


def test_logins_and_jobs_get_the_limits_and_cgroups(cluster):
    for route, files in (
        ("ssh n2", "131072"),
        ("ulimit -l 64; srun -w n2 sh -c", "1048576"),
    ):  # slurmd takes the hard limit.
        assert cluster.sh("n1", f"{route} 'ulimit -l; ulimit -n'", "trainer").split() == ["unlimited", files]
    assert "/job_" in cluster.sh("n1", "srun -w n2 cat /proc/self/cgroup", "trainer")


def test_a_large_cluster_gets_a_larger_neighbour_table(cluster):
    two_are_many = "from cluster_setup.features.limits import stage; stage._FIT_USUAL_TABLE = 1"
    program = f"{two_are_many}; from cluster_setup.cli import main; main()"
    cluster.controller(sys.executable, "-c", program, "provision", cluster.inventory, "--only", "limits", "--no-smoke")
    assert cluster.everywhere("cat /proc/sys/net/ipv4/neigh/default/gc_thresh3") == ["65536"] * 2
    cluster.converge(None, "--only", "limits")
    cluster.everywhere("test ! -e /etc/sysctl.d/20-cluster-setup.conf")


def test_the_firewall_stays_on(cluster):
    assert cluster.sh("n2", "ufw status").startswith("Status: active")


def test_verify_passes_after_a_reboot(cluster):
    cluster.lab.reboot()
    journey.assert_trained(cluster.verify().json, 2, programs=["mpi"])
    assert cluster.sh("n2", "stat -f -c %T /srv/share/.") == "nfs"
