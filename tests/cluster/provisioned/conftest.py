import pytest

from tests.support.rig import rig, with_torch


@pytest.fixture(scope="package")
def first_run():
    """Three bare containers, logged in to as a sudo user, and the report of provisioning them."""
    with rig("provisioned", with_torch) as cluster:
        yield cluster, cluster.provision()


@pytest.fixture
def cluster(first_run):
    """Every test leaves it as the inventory describes it."""
    return first_run[0]
