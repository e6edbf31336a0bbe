"""What `verify` promises beyond single faults."""

from xml.etree import ElementTree

import pytest


def statuses(answer, node):
    return {cell["check"]: cell["status"] for cell in answer.json["checks"] if cell["node"] == node}


def test_it_changes_nothing_and_leaves_nothing_behind(cluster):
    cluster.everywhere("touch /run/mark")
    answer = cluster.verify("--quick")
    assert answer.json["findings"] == []
    assert [check for check, status in statuses(answer, "n2").items() if status != "passed"] == ["collective"]
    assert len(answer.json["links"]) == 6
    left = "find /etc /home /opt /root /srv/share /tmp /dev/shm -type f -newer /run/mark; pgrep perl; true"
    assert cluster.everywhere(left) == ["", "", ""]


def test_two_unrelated_faults_are_both_reported(cluster):
    with (
        cluster.broken("n2", "systemctl stop munge", undo="systemctl start munge"),
        cluster.broken("n3", "chmod 755 /tmp", undo="chmod 1777 /tmp"),
        cluster.broken("n2", "chmod o+w ~trainer", undo="chmod o-w ~trainer"),
    ):
        answer = cluster.verify("--quick", status=1)
    assert answer.blamed == [("unwritable", ["n3"]), ("munge-down", ["n2"]), ("ssh-key-perms", ["n2"])]
    assert "munge" in [each["check"] for each in answer.errors[1]["consequences"]]


@pytest.mark.slow
def test_a_repaired_fault_that_the_logs_still_show_is_not_blamed_for_the_next(cluster):
    with (
        cluster.broken("n2", "chmod o+w ~trainer", undo="chmod o-w ~trainer"),
        cluster.broken("n3", "chmod o+w /var/log", undo="chmod o-w /var/log"),
    ):
        cluster.sh("n1", "ssh -o BatchMode=yes n2 true", "trainer", status=255)
        cluster.sh("n3", "systemctl restart munge", status=1)
    rekey = "chmod {} /etc/munge/munge.key; systemctl reset-failed munge; systemctl restart munge"
    with (
        cluster.broken("n2", "sed -i '3a exit' ~trainer/.bashrc", undo="sed -i 4d ~trainer/.bashrc"),
        cluster.broken("n3", f"{rekey.format('o+r')} || true", undo=rekey.format("o-r")),
    ):
        answer = cluster.verify("--quick", status=1)
    assert answer.blamed == [("munge-down", ["n3"]), ("noisy-shell-rc", ["n2"])]
    assert "/var/log" not in answer.errors[0]["cause"] + answer.errors[0]["fix"]


@pytest.mark.slow
def test_a_daemon_that_keeps_crashing_is_not_taken_for_running(cluster):
    override = "/etc/systemd/system/slurmd.service.d/zz.conf"
    restart = "systemctl daemon-reload; systemctl restart slurmd"
    # Active nearly all the time, and its last words are not in the journal.
    last_words = "echo [$(date +%%FT%%T.000)] error: out of luck >>/var/log/slurm/slurmd.log"
    crash = f"ExecStart=\nExecStart=/bin/sh -c '{last_words}; sleep 2; exit 1'\nType=simple\nRestartSec=0"
    fault = f"cat >{override} <<'END'\n[Unit]\nStartLimitIntervalSec=0\n[Service]\n{crash}\nEND\n{restart}; sleep 3"
    with cluster.broken("n2", fault, undo=f"rm {override}; {restart}; until scontrol show slurmd; do sleep 0.2; done"):
        answer = cluster.verify("--quick", status=1)
    assert answer.blamed == [("slurmd-down", ["n2"])]
    assert "slurmd: error: out of luck" in answer.errors[0]["evidence"]


@pytest.mark.parametrize("dead", [pytest.param("n1", marks=pytest.mark.slow), "n3"])
def test_a_dead_node_hides_no_other_fault(cluster, dead):
    with (
        cluster.broken(dead, "ip link set eth0 down", undo="ip link set eth0 up"),
        cluster.broken("n2", "chmod 755 /tmp", undo="chmod 1777 /tmp"),
    ):
        answer = cluster.verify("--quick", status=1)
    assert answer.blamed == [("unreachable", [dead]), ("unwritable", ["n2"])]
    assert set(statuses(answer, dead).values()) == {"failed", "skipped"}


def test_a_running_job_is_left_alone_and_what_that_costs_is_shown(cluster):
    submit = "sbatch -N 3 --exclusive -o /dev/null --wrap 'sleep 600'; until squeue -h -t R | grep .; do sleep 1; done"
    cluster.sh("n1", submit, "trainer")
    try:
        answer = cluster.verify()
        assert cluster.sh("n1", "squeue -h -o %T") == "RUNNING"
    finally:
        cluster.sh("n1", "scancel -u trainer; while squeue -h | grep .; do sleep 1; done")
    assert {"slurm", "speed", "collective"} <= {
        check for check, status in statuses(answer, "n2").items() if status == "skipped"
    }
    assert answer.json["findings"] == answer.json["links"] == []


@pytest.mark.slow
def test_a_cluster_that_others_built_is_judged_by_behaviour(cluster):
    """Without our files it still works, until every node gets a bridge of the same address."""
    disown = "rm /etc/cluster-setup/{env.sh,hostfile}; sed -i '/_if_include = /d' /etc/openmpi/*params.conf"
    bridge = "ip link add docker0 type bridge; ip address add 198.19.0.1/24 dev docker0; ip link set docker0 up"
    try:
        cluster.everywhere(disown)
        answer = cluster.verify("--no-drift")
        assert answer.json["findings"] == [] and "drift" not in statuses(answer, "n1")
        assert [job["status"] for job in answer.json["smoke"]["jobs"]] == ["passed"] * 2
        cluster.everywhere(bridge)
        (error,) = cluster.verify("--no-drift", "--quick", status=1).errors
        assert (error["id"], error["nodes"]) == ("duplicate-bridge-address", cluster.nodes)
        assert "198.19.0.1" in error["cause"]
        cluster.follow(error["fix"])
        assert cluster.verify("--no-drift").json["smoke"]["ok"]
    finally:
        cluster.everywhere("ip link del docker0; sed -i '/_if_include = /d' /etc/openmpi/*params.conf")
        cluster.converge()


@pytest.mark.slow
def test_a_switch_port_with_a_small_mtu_is_found(cluster):
    cluster.controller("ip", "link", "set", "n3", "mtu", "1400")
    try:
        (error,) = cluster.verify("--quick", status=1).errors
    finally:
        cluster.controller("ip", "link", "set", "n3", "mtu", "1500")
    assert (error["id"], error["nodes"]) == ("mtu-mismatch", ["n3"])
    assert "switch port" in error["fix"]


@pytest.mark.slow
def test_the_nodes_language_does_not_matter(cluster):
    french = "localedef -i fr_FR -f UTF-8 fr_FR.UTF-8; update-locale LANG=fr_FR.UTF-8 LANGUAGE=fr"
    with cluster.broken("n2", french, undo="update-locale --reset"):
        assert "Aucun fichier" in cluster.sh("n1", "ssh n2 ls /none 2>&1", "trainer", status=2)
        assert cluster.provision("--no-smoke").changes == []
        with cluster.broken("n2", "chmod 755 /tmp", undo="chmod 1777 /tmp"):
            assert cluster.verify("--quick", status=1).blamed == [("unwritable", ["n2"])]


def test_the_reports_are_written_on_failure_too(cluster, tmp_path):
    with cluster.broken("n3", "systemctl stop munge", undo="systemctl start munge"):
        cluster.verify("--quick", "--junit", tmp_path / "a.xml", "--html", tmp_path / "a.html", status=1)
    failure = ElementTree.parse(tmp_path / "a.xml").find("*/testcase[@classname='daemons'][@name='n3']/failure")
    assert "systemctl enable --now munge" in failure.text
    assert "Error on n3: munge is stopped" in (tmp_path / "a.html").read_text()
