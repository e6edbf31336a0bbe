"""A running cluster gets accounting, the health check, and what SCOW needs. The tests are the chapters of one story."""

import re
import subprocess
from shlex import quote

import pytest
import yaml

from tests.support.faults import Fault, run_course
from tests.support.rig import VM_PACKAGES, rig

pytestmark = pytest.mark.slow

HEALTH_CHECK = "/etc/cluster-setup/slurm-health-check"
THEIRS = """CREATE DATABASE wiki; CREATE TABLE wiki.pages AS SELECT 'kept' AS body;
CREATE USER slurm@localhost IDENTIFIED BY 'theirs'; GRANT SELECT ON wiki.* TO slurm@localhost"""


@pytest.fixture(scope="module")
def cluster():
    with rig("accounting", nodes=2, preinstall=VM_PACKAGES) as cluster:
        with_database = cluster.variant(hosts={"n1": {}}, packages=["mariadb-server"])
        cluster.provision("--only", "users,packages", "--no-smoke", inventory=with_database)
        cluster.sh("n1", f"mariadb -e {quote(THEIRS)}")
        cluster.provision("--no-smoke")
        yield cluster


def adopt(cluster, **settings):
    cluster.settings |= settings
    cluster.inventory = cluster.without_envs = cluster.variant("inventory")


def wait_until(cluster, test):
    cluster.sh("n1", f"timeout 60 sh -c {quote(f'until {test}; do sleep 0.5; done')}")


def state(cluster):
    return cluster.sh("n1", "sinfo -h -n n2 -o '%T|%E'")


def password(cluster, login):
    return cluster.sh("n1", f"sed -n 's/^password=//p' /etc/cluster-setup/database/{login}.cnf")


def test_a_database_that_shuts_root_out_is_refused_before_any_change(cluster):
    inventory = cluster.variant(accounting=True)
    with cluster.broken("n1", "printf '[client]\\nuser=nobody_known\\npassword=x\\n' >.my.cnf", "rm .my.cnf"):
        answer = cluster.provision(inventory=inventory, status=1)
    assert (answer.blamed, answer.changes) == ([("database-refused", ["n1"])], [])


def test_someone_elses_slurmdbd_is_refused_even_if_it_is_stopped(cluster):
    with cluster.broken("n1", "echo DbdHost=n1 >/etc/slurm/slurmdbd.conf", "rm /etc/slurm/slurmdbd.conf"):
        answer = cluster.provision(inventory=cluster.variant(accounting=True), status=1)
    assert ("slurm-foreign", ["n1"]) in answer.blamed and answer.changes == []


@pytest.mark.every_ci
def test_accounting_is_turned_on_under_a_running_job(cluster):
    job = cluster.sh("n1", "sbatch --parsable -w n2 -o /dev/null --wrap 'sleep 900'", "trainer")
    wait_until(cluster, "squeue -h -t running | grep -q .")
    adopt(cluster, accounting=True)
    listed = cluster.provision("--dry-run").changes
    assert ("n1", "create /etc/slurm/slurmdbd.conf") in listed
    cluster.sh("n1", "test ! -e /etc/cluster-setup/database")
    answer = cluster.converge()
    assert cluster.sh("n1", f"squeue -h -j {job} -o %T; scancel {job}") == "RUNNING"
    secret = password(cluster, "cluster_slurmdbd")
    assert len(secret) > 40 and secret not in answer.stdout + answer.stderr + cluster.sh("n1", "journalctl")
    cluster.sh("n1", "cat /etc/slurm/slurmdbd.conf || cat /etc/cluster-setup/database/*", "trainer", status=1)
    assert cluster.sh("n1", "mariadb -u slurm -ptheirs -NBe 'SELECT * FROM wiki.pages'", "trainer") == "kept"
    wait_until(cluster, "! squeue -h | grep -q .")


def test_sacct_lists_the_smoke_job_on_every_node(cluster):
    assert cluster.provision().json["smoke"]["ok"]
    # For up to 5 s, a job's record may lack its name and user.
    wait_until(cluster, "sacct -aXnP -o jobname,state | grep -q 'smoke.*COMPLETED'")
    for said in cluster.everywhere("sacct -XnP -o jobname,user,state,nnodes", user="trainer"):
        assert re.search(r"(?m)^cluster-setup-smoke\S*\|trainer\|COMPLETED\|2$", said)


@pytest.mark.parametrize("unit", ["slurmdbd", "mariadb"])
def test_verify_names_a_stopped_daemon(cluster, unit):
    run_course(cluster, Fault(f"systemctl stop {unit}", f"^{unit} is stopped", on="n1"))


@pytest.mark.every_ci
def test_a_lost_password_is_replaced_and_an_edit_shows_no_secret(cluster):
    old = password(cluster, "cluster_slurmdbd")
    cluster.sh("n1", "rm /etc/cluster-setup/database/*; echo DebugLevel=debug >>/etc/slurm/slurmdbd.conf")
    answer = cluster.provision("--dry-run")
    assert ("n1", "update /etc/slurm/slurmdbd.conf") in answer.changes and old not in answer.stdout + answer.stderr
    assert ("n1", "restart slurmdbd") in cluster.converge().changes
    assert password(cluster, "cluster_slurmdbd") != old


def test_the_portal_gets_its_configs_and_a_login_that_only_reads(cluster, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "rsa", "-N", "", "-f", tmp_path / "id_rsa"], check=True)
    portal = {"public_key": str(tmp_path / "id_rsa.pub"), "display_name": "集群: #1"}
    adopt(cluster, scow=portal, health_check=True, slurm_extra=["HealthCheckInterval=3"])
    cluster.converge()
    assert cluster.sh("n1", "srun -N 2 uname -n | sort", "trainer").split() == ["n1", "n2"]
    assert "Invalid account" in cluster.sh("n1", "srun true 2>&1", "admin", status=1)

    configs = "/etc/cluster-setup/scow"
    assert yaml.safe_load(cluster.sh("n1", f"cat {configs}/portal/config/clusters/cluster.yml")) == {
        "displayName": "集群: #1",
        "adapterUrl": f"{cluster.lab.address('n1')}:8972",
        "loginNodes": [{"name": "n1", "address": cluster.lab.address("n1")}],
    }
    cluster.sh("n1", f"cat {configs}/adapter/config/config.yaml", "trainer", status=1)
    mysql = yaml.safe_load(cluster.sh("n1", f"cat {configs}/adapter/config/config.yaml"))["mysql"]
    client = "mariadb -h {host} -P {port} -u {user} -p{password} -NB {dbname}".format(**mysql)

    def ask(sql, status=0):
        return cluster.sh("n1", f"{client} -e {quote(sql)} 2>&1", "trainer", status)

    assert "trainer\tcluster_setup" in ask(f"SELECT user, acct FROM {mysql['clustername']}_assoc_table")
    for sql in ("UPDATE acct_table SET deleted = 1", "CREATE TABLE mine (a INT)", "SELECT * FROM wiki.pages"):
        assert "command denied" in ask(sql, status=1)
    cluster.sh("n1", "mariadb -e 'GRANT UPDATE ON slurm_acct_db.* TO cluster_scow@localhost, cluster_scow@`127.0.0.1`'")
    assert cluster.converge().changes == [("n1", "give the database login cluster_scow SELECT on slurm_acct_db")]
    assert "command denied" in ask("UPDATE acct_table SET deleted = 1", status=1)


def test_the_portals_key_opens_roots_login_on_the_head_alone(cluster):
    counts = cluster.everywhere("grep -c ' scow-portal$' .ssh/authorized_keys", status=None)
    assert counts == ["1", "0"]


def test_the_health_check_drains_with_the_reason_and_recovers(cluster):
    with cluster.broken("n2", "chmod 755 /dev/shm", "chmod 1777 /dev/shm"):
        wait_until(cluster, "sinfo -h -n n2 -o %T | grep -q drain")
        assert state(cluster) == "drained|health check: trainer cannot write to /dev/shm: Permission denied"
        answer = cluster.verify("--quick", status=1)
        assert answer.blamed == [("unwritable", ["n2"])] and HEALTH_CHECK in answer.errors[0]["fix"]
        assert cluster.provision(status=1).blamed == [("slurm-node-unavailable", ["n2"])]
    wait_until(cluster, "sinfo -h -n n2 -o %T | grep -qx idle")
    assert state(cluster) == "idle|none"


@pytest.mark.parametrize(
    ("fault", "undo", "reason"),
    [
        ("mount -t tmpfs -o size=64m tmpfs /dev/shm", "umount /dev/shm", "/dev/shm has less than 128 MB free"),
        ("chmod 700 /run/munge", "chmod 755 /run/munge", "trainer cannot get a MUNGE credential"),
        ("mount -o remount,bind,ro /srv/share", "mount -o remount,bind,rw /srv/share", "/srv/share: Read-only"),
    ],
)
def test_the_health_check_finds(cluster, fault, undo, reason):
    with cluster.broken("n2", fault, undo):
        cluster.sh("n2", HEALTH_CHECK, status=1)
        assert re.fullmatch(f"drained.health check: .*{reason}.*", state(cluster))
    wait_until(cluster, "sinfo -h -n n2 -o %T | grep -qx idle")


def test_a_share_that_the_site_keeps_closed_is_no_fault_of_the_node(cluster):
    with cluster.broken("n2", "chmod 755 /srv/share", "chmod 1777 /srv/share"):
        assert cluster.sh("n2", "/etc/cluster-setup/slurm-health-check --examine") == ""


def test_a_check_that_hangs_is_given_up_in_time(cluster):
    with cluster.broken("n2", "systemctl kill -s STOP munge", "systemctl kill -s CONT munge; systemctl restart slurmd"):
        assert "MUNGE" in cluster.sh("n2", f"timeout 60 {HEALTH_CHECK}", status=1)
    wait_until(cluster, "sinfo -h -n n2 -o %T | grep -qx idle")


def test_the_health_check_leaves_an_administrators_drain(cluster):
    cluster.sh("n1", "scontrol update NodeName=n2 State=DRAIN Reason='new fan'")
    with cluster.broken("n2", "chmod 755 /dev/shm", "chmod 1777 /dev/shm"):
        cluster.sh("n2", HEALTH_CHECK, status=1)
    cluster.sh("n2", HEALTH_CHECK)
    assert cluster.provision("--no-smoke").changes == [] and state(cluster) == "drained|new fan"
    cluster.sh("n1", "scontrol update NodeName=n2 State=RESUME")


def test_all_of_it_survives_a_reboot(cluster):
    cluster.lab.reboot("n1")
    wait_until(cluster, "sacct >/dev/null && [ $(sinfo -h -t idle -o %D) = 2 ]")
    cluster.sh("n2", "srun -J rebooted -N 2 true", "trainer")
    wait_until(cluster, "sacct -a -XnP -o jobname,state | grep -qx 'rebooted|COMPLETED'")
    assert cluster.verify("--quick").errors == []


def test_turning_it_off_ends_the_drain_and_keeps_the_records(cluster):
    with cluster.broken("n2", "chmod 755 /dev/shm", "chmod 1777 /dev/shm"):
        wait_until(cluster, "sinfo -h -n n2 -o %T | grep -q drain")
        adopt(cluster, accounting=False, scow=None, health_check=False, slurm_extra=[])
        assert ("n1", "stop and disable slurmdbd") in cluster.converge().changes
    assert cluster.sh("n1", "srun -N 2 uname -n | sort", "trainer").split() == ["n1", "n2"]
    assert "rebooted" in cluster.sh("n1", "mariadb -NBe 'SELECT job_name FROM slurm_acct_db.cluster_job_table'")
