"""A cluster that grows and shrinks under running jobs. The tests are the chapters of one story."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.rig import VM_PACKAGES, rig

pytestmark = [pytest.mark.slow, pytest.mark.every_ci]

USERS = {"trainer": {"uid": 2000}, "guest": {"uid": 2001}}


@pytest.fixture(scope="module")
def cluster():
    with rig("day-two", lambda: {"users": USERS}, preinstall=VM_PACKAGES) as cluster:
        cluster.two = cluster.variant("two", hosts={"n1": {}, "n2": {}})
        cluster.provision("--no-smoke", inventory=cluster.two)
        yield cluster


@contextmanager
def job_on(cluster, nodes):
    """It must still be running afterwards, and then be able to start a step and end well."""
    script = "touch began; until [ -e go ]; do sleep 0.2; done; srun true && touch ended"
    start = f"cd /srv/share; rm -f began go ended; sbatch -w {nodes} -o /dev/null --wrap '{script}'"
    cluster.sh("n1", f"{start}; timeout 60 sh -c 'until [ -e began ]; do sleep 0.2; done'", "trainer")
    yield
    finish = "squeue -h -o %T; touch go; timeout 90 sh -c 'while squeue -h | grep -q .; do sleep 0.5; done'; ls ended"
    assert cluster.sh("n1", f"cd /srv/share; {finish}", "trainer").split() == ["RUNNING", "ended"]


def test_a_node_joins_under_a_running_job(cluster):
    with job_on(cluster, "n1,n2"):
        changes = cluster.provision("--limit", "n3", "--no-smoke").changes
    assert {what.split()[0] for node, what in changes if node != "n3"} == {"update", "restart"}
    assert cluster.sh("n2", "srun -N 3 uname -n | sort", "trainer").split() == ["n1", "n2", "n3"]
    assert cluster.verify("--quick").errors == []


def test_a_dry_run_shows_the_new_munge_key_on_every_node(cluster):
    changes = cluster.provision("--rotate-munge-key", "--dry-run").changes
    assert {node for node, what in changes if "restart munge" in what} >= {"n1", "n2"}


def test_the_munge_key_is_rotated_under_a_running_job(cluster):
    (old,) = set(cluster.everywhere("sha256sum </etc/munge/munge.key"))
    with job_on(cluster, "n1,n2"):
        cluster.provision("--rotate-munge-key", "--no-smoke")
    (new,) = set(cluster.everywhere("sha256sum </etc/munge/munge.key"))
    assert new != old and cluster.verify("--quick").errors == []


def test_a_new_host_key_is_refused_until_it_is_accepted(cluster):
    cluster.sh("n3", "rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh")
    for flags in ((), ("--accept-host-key", "n2")):
        assert cluster.provision("--no-smoke", *flags, status=1).blamed == [("host-key-changed", ["n3"])]
    cluster.provision("--no-smoke", "--accept-host-key", "n3")
    assert cluster.verify("--quick").errors == []


def test_a_user_who_is_taken_off_loses_the_mesh_and_keeps_the_files(cluster):
    assert cluster.sh("n1", "echo mine >thesis; ssh n2 uname -n", "guest") == "n2"
    cluster.converge(cluster.variant(users={"trainer": USERS["trainer"]}))
    assert "Permission denied" in cluster.sh("n1", "cat thesis && ssh -o BatchMode=yes n2 true 2>&1", "guest", 255)
    cluster.converge()


def test_a_second_run_is_told_who_holds_the_cluster_and_a_dead_one_frees_it(cluster, tmp_path):
    (deploy := tmp_path / "wait.py").write_text("import time\nprint('waiting', flush=True)\ntime.sleep(300)\n")
    command = [sys.executable, "-m", "cluster_setup", "provision", cluster.inventory, "--deploy", deploy]
    with subprocess.Popen(cluster.lab.controller(command), stderr=subprocess.PIPE, text=True) as first:
        try:
            assert any("waiting" in line for line in first.stderr)
            answer = cluster.provision("--no-smoke", status=1)
            cluster.provision("--dry-run")
        finally:
            first.kill()
    assert (
        answer.blamed == [("cluster-locked", ["n1"])] and f"process {first.pid}, since" in answer.errors[0]["evidence"]
    )
    assert cluster.provision("--no-smoke").changes == []


def remove(cluster, *arguments, **more):
    return cluster.command("remove", "-i", cluster.inventory, "--json", *arguments, **more)


def test_a_busy_node_is_only_drained(cluster):
    assert "is the head" in remove(cluster, "n1", status=2).stderr
    with job_on(cluster, "n3"):
        answer = remove(cluster, "n3", status=1)
    assert (answer.blamed, answer.changes) == ([("node-busy", ["n3"])], [("n3", "drain it")])


def test_a_removed_node_can_no_longer_get_in_and_keeps_peoples_files(cluster):
    cluster.sh("n3", "echo mine >thesis; echo 'alias mine=ls' >>.bashrc", "trainer")
    with job_on(cluster, "n1,n2"):
        remove(cluster, "n3", "--undo")
    lists = "/etc/hosts /etc/ssh/ssh_known_hosts /etc/slurm/slurm.conf /etc/cluster-setup/hostfile .ssh/authorized_keys"
    for user in ("root", "trainer"):
        assert cluster.sh("n2", f"grep -wE 'n3|198.18.0.13' {lists}", user, 1) == ""
        login = "ssh -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
        assert "Permission denied" in cluster.sh("n3", f"{login} 198.18.0.11 true 2>&1", user, 255)
        assert "Permission denied" in cluster.sh("n1", f"{login} 198.18.0.13 true 2>&1", user, 255)
    assert (
        cluster.sh("n3", "cat thesis; grep -E 'alias mine|cluster-setup' .bashrc", "trainer") == "mine\nalias mine=ls"
    )
    assert (
        cluster.sh(
            "n3",
            "find /etc/cluster-setup /etc/munge -name '*.key' -o -name '*.sh'; systemctl is-active slurmd",
            status=3,
        )
        == "inactive"
    )
    assert cluster.verify("--quick", inventory=cluster.two).errors == []


def test_it_can_join_again_and_be_removed_when_dead(cluster):
    cluster.converge()
    assert cluster.verify("--quick").errors == []
    with cluster.broken("n3", "ip link set eth0 down", "ip link set eth0 up"):
        assert "n3 may still have the MUNGE key" in remove(cluster, "n3").json["notes"][0]
    assert cluster.verify("--quick", inventory=cluster.two).errors == []
