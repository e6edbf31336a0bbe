import pytest

from tests.support.rig import rig, with_torch

# For bringing faults about.
TOOLS = ["faketime", "iptables", "locales", "mpich", "nftables"]


@pytest.fixture(scope="package")
def first_run():
    """Three bare containers, logged in to as a sudo user, and the report of provisioning them."""
    with rig("provisioned", lambda: with_torch() | {"packages": TOOLS}) as cluster:
        cluster.sh("n2", "mountpoint -q /tmp && mount -o remount,noexec /tmp || mount -t tmpfs -o noexec tmpfs /tmp")
        yield cluster, cluster.provision()


@pytest.fixture
def cluster(first_run):
    """Every test leaves it as the inventory describes it."""
    yield first_run[0]
    first_run[0].restore_summaries()
