import pytest

from tests.support.rig import VM_PACKAGES, rig

SETTINGS = {
    "users": {"trainer": {"uid": 2000}, "guest": {"uid": 2001, "home": "/srv/share/homes/guest"}},
    "nfs_export": "/export/work",
    "shares": {
        "/data": {"server": "n2", "root_squash": True},
        "/models": {"server": "198.18.0.11", "export": "/export/models", "read_only": True},
    },
}


@pytest.fixture(scope="package")
def first_run():
    """Two VMs, one with a firewall and a wrong clock. The head also stands in for an outside server."""
    with rig("vm", lambda: SETTINGS, nodes=2, vm=True, preinstall=VM_PACKAGES) as cluster:
        cluster.sh("n1", "mkdir -p /export/models; echo weights >/export/models/file")
        cluster.sh("n1", "echo '/export/models *(ro,no_subtree_check)' >>/etc/exports; systemctl restart nfs-server")
        cluster.sh("n2", "ufw allow 22/tcp; ufw --force enable; date -s '+10 min'")
        yield cluster, cluster.provision()


@pytest.fixture
def cluster(first_run):
    return first_run[0]
