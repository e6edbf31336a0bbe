"""Nodes that come with cloud-init and firewalld."""

import pytest

from tests.support.rig import rig

pytestmark = pytest.mark.slow

_PACKAGES = ["cloud-init", "firewalld", "netbase"]  # firewalld exits without /etc/protocols.
_SEED = """mkdir -p /var/lib/cloud/seed/nocloud; cd /var/lib/cloud/seed/nocloud
printf 'instance-id: a\\nlocal-hostname: ubuntu\\n' >meta-data
printf '#cloud-config\\nmanage_etc_hosts: true\\nssh_deletekeys: false\\nssh_genkeytypes: []\\nusers: []\\n' >user-data
printf 'datasource_list: [NoCloud]\\nnetwork: {config: disabled}\\napt: {preserve_sources_list: true}\\n' \
    >/etc/cloud/cloud.cfg.d/99-site.cfg"""
_BOOTED = "timeout 30 cloud-init status --wait >/dev/null; firewall-cmd --state; hostname"


def network_faults(cluster):
    found = cluster.verify("--quick", "--no-drift", status=1).json["findings"]
    return {finding["id"] for finding in found if finding["check"] in ("names", "ports")}


def test_names_and_trust_survive_a_reboot():
    with rig("site", lambda: {"slurm": False, "users": {}}, nodes=2, preinstall=_PACKAGES) as cluster:
        cluster.everywhere(_SEED)
        cluster.lab.reboot()
        assert cluster.everywhere(_BOOTED) == ["running\nubuntu"] * 2
        assert {"cloud-init-hosts", "blocked-port"} <= network_faults(cluster)

        docker = "firewall-cmd --zone=trusted --{}-interface=docker0"  # As Docker's own rules, it is lost in a reload.
        cluster.everywhere(docker.format("add"))
        cluster.converge(None, "--only", "hosts,firewall")
        assert cluster.everywhere(docker.format("query")) == ["yes"] * 2
        cluster.everywhere("echo '198.18.0.99 gone-after-a-rewrite' >>/etc/hosts")
        cluster.lab.reboot()
        assert cluster.everywhere(f"{_BOOTED}; grep -c gone /etc/hosts; true") == ["running\nn1\n0", "running\nn2\n0"]
        assert cluster.provision("--only", "hosts,firewall").changes == []
        assert network_faults(cluster) == set()


def test_a_firewall_that_the_inventory_installs_trusts_the_nodes_at_once():
    settings = {"slurm": False, "users": {}, "packages": ["firewalld", "netbase"]}
    with rig("firewall", lambda: settings, nodes=2) as cluster:
        cluster.converge(None, "--only", "firewall,packages")  # The second run would find a firewall to configure.
        assert cluster.everywhere("firewall-cmd --state") == ["running"] * 2
