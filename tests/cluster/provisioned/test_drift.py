"""Drift is reported on its node, shown by a dry run, and repaired."""

import pytest

DRIFTS = {
    "hosts": "echo '127.0.1.1 N2 kept # why' >>/etc/hosts",
    "hosts-shadowed": "sed -i '1i 198.18.0.99 n1' /etc/hosts",
    "ssh-owner": "chown root ~trainer/.ssh/authorized_keys",
    "ssh-override": "echo 'PermitRootLogin no' >/etc/ssh/sshd_config.d/01-site.conf; systemctl reload ssh",
    "limits": "rm /etc/security/limits.d/90-cluster-setup.conf",
    "conda": "rm -r /opt/miniconda3/envs/train/lib/python3.11/site-packages/sympy",
    "munge": "head -c 128 /dev/urandom >/etc/munge/munge.key",
    "mpi": "echo 'n9 slots=1' >>/etc/cluster-setup/hostfile",
}


EVERY_RUN = ("hosts", "ssh-override")


@pytest.mark.parametrize(
    "name", [name if name in EVERY_RUN else pytest.param(name, marks=pytest.mark.slow) for name in DRIFTS]
)
def test_drift_is_found_and_repaired(cluster, name):
    inventory = cluster.inventory if name == "conda" else None
    cluster.sh("n2", DRIFTS[name])
    try:
        assert [nodes for _, nodes in cluster.verify("--quick", inventory=inventory, status=1).blamed] == [["n2"]]
        pending = cluster.provision("--dry-run").json["changes"]
        assert {(change["node"], change["stage"]) for change in pending} == {("n2", name.split("-")[0])}
    finally:
        assert {node for node, _ in cluster.converge().changes} == {"n2"}
        cluster.sh("n2", "rm -f /etc/ssh/sshd_config.d/*; sed -i '/198.18.0.99/d' /etc/hosts; systemctl reload ssh")


def test_a_dry_run_shows_the_diff_and_the_restart_that_follows(cluster):
    inventory = cluster.variant(slurm_extra=["MaxJobCount=5000"])
    changes = cluster.provision("--dry-run", inventory=inventory).json["changes"]
    on_head = {change["what"]: change["diff"] for change in changes if change["node"] == "n1"}
    assert list(on_head) == ["update /etc/slurm/slurm.conf", "restart slurmctld", "restart slurmd"]
    assert on_head["update /etc/slurm/slurm.conf"].endswith("\n+MaxJobCount=5000")


def test_an_unreachable_worker_keeps_its_entries_and_fails_the_run(cluster):
    with cluster.broken("n3", "systemctl stop ssh", undo="systemctl start ssh"):
        cluster.sh("n2", "rm /etc/cluster-setup/hostfile")
        answer = cluster.provision("--no-smoke", status=1)
    assert answer.blamed == [("unreachable", ["n3"])]
    assert answer.changes == [("n2", "create /etc/cluster-setup/hostfile")]
    assert cluster.provision("--no-smoke").changes == []


def test_outside_the_limit_only_membership_changes(cluster):
    cluster.sh("n2", "rm /etc/profile.d/cluster-setup.sh")
    cluster.sh("n3", "rm ~trainer/.ssh/id_ed25519*")
    changes = cluster.provision("--no-smoke", "--limit", "n3").changes
    assert [what for node, what in changes if node == "n2"] == [
        "update our lines in /home/trainer/.ssh/authorized_keys"
    ]
    assert cluster.converge().changes == [("n2", "create /etc/profile.d/cluster-setup.sh")]
