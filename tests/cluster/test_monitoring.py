"""Monitoring on three containers, with a webhook and a mail server on the head."""

import json
import signal
from shlex import quote

import pytest

from cluster_setup.client.monitoring.past import query
from tests.support.incidents import cut_off, eventually
from tests.support.people import enrol
from tests.support.rig import ROOT, VM_PACKAGES, rig

pytestmark = pytest.mark.slow

SECRET = "s3cr3t-t0ken"
ALERTS = {
    "monitoring": True,
    "alert_webhook": f"http://127.0.0.1:8099/{SECRET}",
    "alert_mail": {"to": "admin@example.org", "server": "127.0.0.1", "port": 8025, "starttls": False},
}
OFF = dict.fromkeys(ALERTS) | {"monitoring": False}
FILL = "sh -c 'while head -c 1M /dev/zero >>/data/big; do sleep 1; done'"


@pytest.fixture(scope="module")
def group():
    with rig("monitoring", lambda: ALERTS | {"health_check": True}, nodes=3, preinstall=VM_PACKAGES) as cluster:
        (ana,) = enrol(cluster, "ana")
        assert SECRET not in cluster.command("provision", cluster.inventory, "--dry-run").stdout
        cluster.converge()
        receiver = quote((ROOT / "tests/support/receiver.py").read_text())
        cluster.sh("n1", f"touch /root/alerts; systemd-run --unit receiver python3 -c {receiver}")
        yield cluster, ana


def metric(cluster, expression):
    return [each["metric"] for each in json.loads(cluster.sh("n1", query(expression), "ana"))["data"]["result"]]


def received(cluster, status):
    alerts = map(json.loads, cluster.sh("n1", "cat /root/alerts").splitlines())
    # The nodes' own disk is this machine's, which may be as full as it likes.
    return [each for each in alerts if each["status"] == status and each["labels"].get("path", "/data") == "/data"]


@pytest.mark.every_ci
def test_nothing_listens_beyond_the_cluster_and_users_cannot_silence(group):
    cluster, _ = group
    for node in cluster.nodes:
        listening = cluster.sh(node, "ss -Htulnp | awk '/prometheus/ { print $5 }'").split()
        servers = {"127.0.0.1:19090", "127.0.0.1:19093"} if node == "n1" else set()
        assert set(listening) == {f"{cluster.lab.address(node)}:19100", *servers}
    silence = "curl --noproxy '*' -so /dev/null -w %{http_code} 127.0.0.1:19093/api/v2/silences"
    assert cluster.sh("n1", f"{silence} -d '{{}}'", "ana") == "401"
    assert cluster.sh("n1", f'{silence} -u "prometheus:$(cat /etc/cluster-setup/monitoring/password)"') == "200"
    assert (
        cluster.sh("n1", "cd /etc/cluster-setup/monitoring; cat alertmanager.yml logins.yml password", "ana", 1) == ""
    )


@pytest.mark.every_ci
def test_a_job_shows_in_the_metrics_the_page_and_the_live_view(group):
    cluster, ana = group
    id = ana.submit("--name long --hosts n2 -- sleep 600")
    eventually(lambda: metric(cluster, "cluster_user_processors{user='ana'} > 0"))
    assert len(metric(cluster, "max by (node) (cluster_check_failed) == 0")) == 3
    assert isinstance(ana("status --json --html page.html").json["alerts"], list)
    assert "<polyline" in (page := (ana.folder / "page.html").read_text()) and 'id="day-users"><tr><th>USER' in page
    with ana.started("status --watch") as watching:
        assert any("long" in line for line in watching.stdout)
        ana(f"cancel {id}")
        assert any("No job" in line for line in watching.stdout)
        watching.send_signal(signal.SIGINT)
        assert watching.wait() == 0


def test_each_fault_is_one_alert_and_resolves(group):
    cluster, ana = group
    assert received(cluster, "firing") == []
    cluster.sh("n1", "mkdir /data; mount -t tmpfs -o size=300m none /data")
    cluster.sh("n1", f"systemd-run --uid ana --unit fill {FILL}")
    with cluster.broken("n2", "systemctl stop munge", undo="systemctl start munge"), cut_off(cluster, "n3"):
        eventually(lambda: len(received(cluster, "firing")) >= 3, 400)
        eventually(lambda: metric(cluster, "cluster_slurm_node_faulty{node='n2'}"), 400)
        assert "Not running: munge." in ana("status").stdout
    cluster.sh("n1", "systemctl stop fill; rm /data/big")
    eventually(lambda: len(received(cluster, "resolved")) >= 3 and not metric(cluster, "ALERTS{path!='/'}"), 600)
    expected = [("DaemonDown", "n2"), ("DiskFilling", "n1"), ("NodeDown", "n3")]
    for status in ("firing", "resolved"):
        assert (
            sorted((each["labels"]["alertname"], each["labels"]["node"]) for each in received(cluster, status))
            == expected
        )
    causes = {each["labels"]["node"]: each["annotations"]["cause"] for each in received(cluster, "firing")}
    assert "ana has at least" in causes["n1"] and "munge" in causes["n2"]
    assert "Subject: Resolved: n3 does not answer" in cluster.sh("n1", "cat /root/mail")


def test_a_hung_job_is_a_metric_and_a_drained_node_no_alert(group):
    cluster, ana = group
    cluster.command("drain", "-i", cluster.inventory, "n3", "--reason", "a new fan")
    id = ana.submit("--hosts n2 --per-node 1 -- python3 -c 'import signal; signal.raise_signal(signal.SIGSTOP)'")
    with cut_off(cluster, "n3"):
        (hung,) = eventually(lambda: metric(cluster, "cluster_job_hung"))
        assert metric(cluster, "up{node='n3'} == 0") and not metric(cluster, "ALERTS{node='n3'}")
    assert (hung["node"], hung["job_id"], hung["user"]) == ("n2", str(id), "ana")
    ana(f"cancel {id}")
    cluster.command("resume", "-i", cluster.inventory, "n3")


def test_verify_checks_the_monitoring_and_the_url_stays_secret(group):
    cluster, _ = group
    assert "alerts-undelivered" not in cluster.verify("--quick").stdout
    cluster.sh("n1", "systemctl stop receiver; systemctl restart cluster-setup-alertmanager")
    assert "cannot connect to the server of `alert_webhook`" in cluster.verify("--quick").stdout
    cluster.sh("n2", "systemctl stop cluster-setup-exporter")
    eventually(lambda: metric(cluster, "increase(alertmanager_notification_requests_failed_total[1m]) > 0"))
    eventually(lambda: "webhook" in cluster.sh("n1", "journalctl -u cluster-setup-alertmanager"))
    answer = cluster.verify("--quick", status=1)
    assert answer.blamed == [("cluster-setup-exporter-down", ["n2"])] and cluster.follow(answer.errors[0]["fix"])
    assert cluster.verify("--quick").errors == [] and "alerts-undelivered" in answer.stdout
    assert SECRET not in answer.stdout + cluster.sh("n1", "journalctl -a; ps -eww o args")
    logs = [path for path in cluster.lab.directory.glob("cluster-setup/**/*") if path.is_file()]
    assert logs and not any(SECRET in path.read_text() for path in logs)


@pytest.mark.every_ci
def test_it_can_be_cut_down_to_exporters_and_turned_off(group):
    cluster, _ = group
    running = "ss -Htlnp | awk '/prometheus/ { print $4 }'; ls /etc/cluster-setup/monitoring"
    assert SECRET not in cluster.provision("--dry-run", inventory=cluster.variant(**OFF)).stdout
    cluster.converge(cluster.variant(**OFF | {"monitoring": "exporters"}))
    left = cluster.sh("n1", running).split()
    assert "rules.yml" in left and "password" not in left and [each for each in left if ":" in each] == [left[0]]
    cluster.converge(cluster.variant(**OFF))
    assert cluster.everywhere(f"{running}; ls /run/cluster-setup-metrics/slurm.prom 2>/dev/null || true") == [""] * 3
