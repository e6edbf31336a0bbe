"""Nodes that come with cloud-init and firewalld."""

import pytest

from tests.support.rig import rig

pytestmark = pytest.mark.slow

_SEED = """mkdir -p /var/lib/cloud/seed/nocloud; cd /var/lib/cloud/seed/nocloud
printf 'instance-id: a\\nlocal-hostname: ubuntu\\n' >meta-data
printf '#cloud-config\\nmanage_etc_hosts: true\\nssh_deletekeys: false\\nssh_genkeytypes: []\\nusers: []\\n' >user-data
printf 'datasource_list: [NoCloud]\\nnetwork: {config: disabled}\\napt: {preserve_sources_list: true}\\n' \
    >/etc/cloud/cloud.cfg.d/99-site.cfg"""


def test_names_and_trust_survive_a_reboot():
    with rig(
        "site", lambda: {"slurm": False}, nodes=2, preinstall=["cloud-init", "firewalld", "rsync", "curl"]
    ) as cluster:
        cluster.everywhere(_SEED)
        cluster.lab.reboot()
        assert (
            cluster.everywhere("cloud-init status --wait >/dev/null; hostname; firewall-cmd --state")
            == ["ubuntu\nrunning"] * 2
        )
        found = {each["id"] for each in cluster.verify("--quick", "--no-drift", status=1).json["findings"]}
        assert {"cloud-init-hosts", "blocked-port"} <= found

        assert cluster.provision().json["smoke"]["ok"]
        cluster.everywhere("echo '198.18.0.99 gone-after-a-rewrite' >>/etc/hosts")
        cluster.lab.reboot()
        assert cluster.everywhere("cloud-init status --wait >/dev/null; grep -c gone /etc/hosts; hostname") == [
            "0\nn1",
            "0\nn2",
        ]
        assert cluster.verify().json["findings"] == []
