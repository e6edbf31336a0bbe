import pytest

from tests.support.rig import VM_PACKAGES, rig, with_torch


@pytest.fixture(scope="package")
def cluster():
    """Two nodes with conda. Each module adds the environments that it needs."""
    with rig("launchers", lambda: with_torch() | {"conda_envs": {}}, nodes=2, preinstall=VM_PACKAGES) as cluster:
        cluster.provision("--no-smoke")
        yield cluster
