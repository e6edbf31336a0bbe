"""Three nodes install the same system packages, which only one of them downloads."""

from collections import Counter

import pytest

from cluster_setup.lab import network
from tests.support import rocky
from tests.support.rig import rig

pytestmark = pytest.mark.slow


def test_apt():
    with rig("one-download", lambda: {"users": {}}, nodes=3) as cluster:
        counter = f"/sys/class/net/{network.BRIDGE}/statistics/tx_bytes"
        cluster.converge(None, "--only", "packages")
        from_outside = int(cluster.controller("cat", counter).stdout)
        needed = map(int, cluster.everywhere("cat /var/cache/apt/archives/*.deb | wc -c"))
        # Each node still fetches its own indexes.
        assert from_outside < 2 * min(needed)


def test_dnf():
    with rig("one-download", lambda: {"users": {}}, nodes=3, preinstall=rocky.TOOLS) as cluster:
        rocky.disguise(cluster)
        rocky.publish(cluster, "baseos", rocky.NAMES)
        rocky.publish(cluster, "crb", ["other"])
        server = cluster.lab.plan.addresses["n1"]
        serve = f"python3 -u -m http.server --bind {server} --directory /srv/share 8000"
        cluster.sh("n1", f"systemd-run --property StandardError=file:/requests {serve}")
        cluster.sh("n1", "until ss -Hltn sport = 8000 | grep -q .; do sleep 0.1; done")
        cluster.everywhere(f"sed -i 's|file:///srv/share|http://{server}:8000|' /etc/yum.repos.d/os.repo")
        cluster.converge(cluster.variant(no_proxy=[server]), "--only", "packages")
        cluster.everywhere("rpm --query slurm-slurmd openmpi")
        requests = Counter(cluster.sh("n1", r"grep -o 'GET \S*\.rpm' /requests").splitlines())
        assert set(requests.values()) == {1}
