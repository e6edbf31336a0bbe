"""The faults that need a kernel of their own."""

import pytest

from tests.support.faults import Fault, run_course

pytestmark = pytest.mark.slow

FAULTS = {
    "clock-skew": Fault("systemctl stop chrony; date -s '+10 min'", r"clock is (5|6)\d\d s ahead"),
    "slurm-cgroup": Fault(
        "echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf; systemctl restart slurmd; sleep 8",
        "slurmd has failed.*unable to create freezer cgroup",
    ),
    "nfs-not-persistent": Fault(
        "sed -i '\\#/srv/share#d' /etc/fstab; systemctl stop srv-share.automount srv-share.mount", "/srv/share"
    ),
    "nfs-dead-server": Fault("systemctl stop nfs-server", "nfs-server is stopped", on="n1"),
    "nfs-root-squash": Fault(
        "sed -i s/no_root_squash/root_squash/ /etc/exports.d/*; exportfs -ra", "root_squash", on="n1"
    ),
    "nfs-stale": Fault(
        "systemctl stop srv-share.mount; cp -a /export/work /export/new; rm -r /export/work;"
        " mv /export/new /export/work; systemctl start srv-share.mount; exportfs -f",
        "replaced",
        on="n1",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_fault(cluster, name):
    run_course(cluster, FAULTS[name])
