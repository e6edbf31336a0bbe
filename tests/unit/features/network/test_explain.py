"""Reading firewalls' and routers' own listings."""

import pytest

from cluster_setup.features.network.explain import filter_rules, front_end, shaper, wrong_route

CLUSTER = ["192.0.2.1", "192.0.2.2"]
DOCKER_IPTABLES = "-P INPUT ACCEPT\n-P FORWARD DROP\n-A DOCKER-ISOLATION-STAGE-2 -o docker0 -j DROP\n"
NFT = "table inet site {{\n\tchain in {{\n\t\ttype filter hook {}; policy drop;\n\t}}\n}}\n"


def test_dockers_rules_are_no_obstacle():
    assert filter_rules(DOCKER_IPTABLES, NFT.format("forward priority filter"), CLUSTER) is None


def test_a_policy_of_dropping_is_an_obstacle():
    obstacle = filter_rules("", NFT.format("input priority filter"), CLUSTER)
    assert obstacle.commands == (
        "nft 'insert rule inet site in ip saddr { 192.0.2.1, 192.0.2.2 } accept'",
        "nft insert rule inet site in ip6 saddr ::1 accept",
    )


def test_ufw_is_told_only_the_addresses_that_it_lacks():
    status = "Status: active\nAnywhere      ALLOW IN    192.0.2.1\nAnywhere      ALLOW IN    192.0.2.22\n"
    assert front_end(status, "", CLUSTER).commands == ("ufw prepend allow from 192.0.2.2 comment cluster-setup",)


@pytest.mark.parametrize(
    ("route", "table", "command"),
    [
        ("192.0.2.2 dev eth0 src 192.0.2.1", "192.0.2.0/24 dev eth0\n192.0.2.22 dev eth1", None),
        ("RTNETLINK answers: Invalid argument", "blackhole 192.0.2.2 ", "ip route del blackhole 192.0.2.2"),
        ("192.0.2.2 dev eth01 src 192.0.2.7", "", "ip route replace 192.0.2.2 dev eth0 src 192.0.2.1"),
    ],
)
def test_routes(route, table, command):
    obstacle = wrong_route(route, table, "eth0", "192.0.2.1", ["192.0.2.2"])
    assert (obstacle and obstacle.commands[0]) == command


def test_only_a_shaper_on_the_cluster_interface_counts():
    qdiscs = "qdisc fq_codel 0: dev eth0 root\nqdisc tbf 8001: dev eth1 root refcnt 2 rate 10Mbit\n"
    assert shaper(qdiscs, "eth0") is None
    assert shaper(qdiscs, "eth1").commands == ("tc qdisc del dev eth1 root",)
