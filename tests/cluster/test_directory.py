"""Accounts from a real LDAP server, with shared homes."""

import pytest

from tests.support import ldap
from tests.support.journey import assert_trained
from tests.support.rig import VM_PACKAGES, rig

pytestmark = pytest.mark.slow

HOMES = "/srv/share/homes"


@pytest.fixture(scope="module")
def cluster():
    settings = {"users": ["ada"], "user_groups": "vision"}
    with rig("ldap", lambda: settings, nodes=2, preinstall=VM_PACKAGES) as cluster:
        ldap.start(cluster, HOMES)
        yield cluster


def refusals(cluster, **settings):
    answer = cluster.provision(inventory=cluster.variant(**settings), status=1)
    assert answer.changes == []
    return answer.blamed


def test_no_account_is_made_in_place_of_the_directorys(cluster):
    assert refusals(cluster, users=["adda"]) == [("account-missing", ["n1", "n2"])]
    assert refusals(cluster, users={"ada": {"uid": 2000}}) == [("uid-gid-mismatch", ["n1"])]
    assert refusals(cluster, user_groups=["visoin"]) == [("group-missing", ["n1"])]
    with cluster.broken("n2", "sed -i.own 's/ ldap//' /etc/nsswitch.conf", "mv /etc/nsswitch.conf{.own,}"):
        assert refusals(cluster, user_groups=[]) == [("account-missing", ["n2"])]


def test_an_unreachable_directory_is_no_missing_user(cluster):
    with cluster.broken("n1", "systemctl stop slapd", "systemctl start slapd"):
        assert refusals(cluster) == [("directory-unreachable", ["n1"])]
        new = {"users": {"ada": {"uid": 7001}}, "user_groups": []}
        assert refusals(cluster, **new) == [("directory-unreachable", ["n1", "n2"])]
    cluster.everywhere("systemctl restart nslcd")


def test_its_users_train_across_nodes_with_one_key_each(cluster):
    cluster.sh("n1", f"install -d {HOMES}; install -d -o bob -m 700 {HOMES}/bob")
    key = cluster.sh("n1", "mkdir .ssh; ssh-keygen -qt ed25519 -N '' -f .ssh/id_ed25519; cat .ssh/id_ed25519", "bob")
    report = cluster.provision().json
    assert_trained(report, 2, programs=["mpi"])
    assert report["smoke"]["user"] == "ada" and cluster.provision("--no-smoke").changes == []
    assert cluster.everywhere("grep -cE '^(ada|bob|vision):' /etc/passwd /etc/group -h; true") == ["0\n0"] * 2
    assert cluster.sh("n1", f"ls {HOMES}; cd {HOMES}/ada/.ssh; ls id*").split() == [
        "ada",
        "bob",
        "id_ed25519",
        "id_ed25519.pub",
    ]
    assert cluster.sh("n1", "ssh n2 cat .ssh/id_ed25519", "bob") == key
    said = cluster.command("run", "-i", cluster.inventory, "--user", "bob", "--per-node", "1", "--", "id", "-un").stdout
    assert said.split() == ["bob", "bob"]


def test_verify_names_the_node_that_has_lost_the_directory(cluster):
    assert cluster.verify("--quick").errors == []
    with cluster.broken("n2", "systemctl stop nslcd", "systemctl start nslcd"):
        assert cluster.verify("--quick", status=1).blamed == [("directory-unreachable", ["n2"])]
