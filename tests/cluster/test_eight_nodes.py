"""Eight nodes: enough for a hung collective to need narrowing down."""

import pytest

from tests.support.faults import Fault, run_course
from tests.support.rig import VM_PACKAGES, rig

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with rig("eight", nodes=8, preinstall=VM_PACKAGES) as cluster:
        cluster.converge()
        yield cluster


def test_a_healthy_cluster_has_no_findings(cluster):
    report = cluster.verify("--quick").json
    assert report["findings"] == []
    assert {cell["check"] for cell in report["checks"] if cell["status"] != "passed"} == {"collective"}


def test_a_hung_collective_is_narrowed_to_the_node(cluster):
    """Only Open MPI's greeting is dropped, so every other check passes."""
    drop = "iptables -I INPUT -m string --algo bm --string OPAL-TCP-BTL -j DROP"
    run_course(cluster, Fault(drop, "collective.*hung.*OPAL-TCP-BTL", on="n5", flags=(), tidy="iptables -F"))
