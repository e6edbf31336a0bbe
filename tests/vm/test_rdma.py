"""Two VMs with Soft-RoCE on their Ethernet, and Debian's general kernel, since its cloud kernel lacks that."""

import pytest

from tests.support.rig import rig

pytestmark = pytest.mark.slow

PACKAGES = (
    *("linux-image-amd64", "openmpi-bin", "libopenmpi-dev", "gcc", "libc6-dev", "rsync", "curl", "ca-certificates"),
    *("chrony", "rdma-core", "ibverbs-providers", "ibverbs-utils"),
)
_STAGES = ("--only", "users,packages,hosts,ssh,limits,mpi")
_PACKETS = "cat /sys/class/infiniband/rxe*/ports/1/hw_counters/rcvd_pkts"
_DEVICES = {"n1": "rxe0", "n2": "rxe7"}


def transports(answer):
    return [(job["status"], job["transport"]) for job in answer.json["smoke"]["jobs"]]


def packets(cluster):
    return list(map(int, cluster.everywhere(_PACKETS)))


@pytest.fixture(scope="module")
def cluster():
    with rig("rdma", lambda: {"slurm": False, "nfs_server": None}, nodes=2, vm=True, preinstall=PACKAGES) as cluster:
        for node, device in _DEVICES.items():
            cluster.sh(node, f"[ -e /sys/class/infiniband/{device} ] || rdma link add {device} type rxe netdev eth0")
        yield cluster


def test_the_ports_are_found_and_the_smoke_job_uses_them(cluster):
    assert transports(cluster.provision(*_STAGES)) == [("passed", "rdma")]
    assert min(packets(cluster)) > 12_000_000 / 4096
    assert cluster.everywhere("echo $NCCL_IB_HCA", user="trainer") == ["=rxe0:1", "=rxe7:1"]


def test_a_node_that_cannot_open_its_device_fails_the_smoke_job(cluster):
    with cluster.broken("n2", "chmod 600 /dev/infiniband/uverbs*", "chmod 666 /dev/infiniband/uverbs*"):
        answer = cluster.provision("--only", "mpi", status=1)
    assert (answer.changes, answer.blamed) == ([], [("rdma-fallback", ["n2"])])
    assert transports(answer) == [("failed", "sockets")]


def test_verify_names_a_port_that_is_down_and_a_device_that_is_closed(cluster):
    inventory = cluster.variant(hosts={"n1": {"rdma_ports": ["rxe0", "spare:1"]}, "n2": {}})
    add = "ip link add spare type dummy; rdma link add spare type rxe netdev spare"
    with (
        cluster.broken("n1", add, "rdma link delete spare; ip link delete spare"),
        cluster.broken("n2", "chmod 600 /dev/infiniband/uverbs*", "chmod 666 /dev/infiniband/uverbs*"),
    ):
        found = cluster.verify("--quick", "--no-drift", inventory=inventory, status=1).errors
    assert sorted((each["id"], each["nodes"]) for each in found if each["check"] == "fabric") == [
        ("rdma-device-closed", ["n2"]),
        ("rdma-port-down", ["n1"]),
    ]


@pytest.mark.parametrize("choice", [{"hosts": {"n1": {}, "n2": {"rdma_ports": []}}}, {"rdma": False}], ids=str)
def test_sockets_will_do_if_a_node_has_no_port_or_rdma_is_off(cluster, choice):
    before = sum(packets(cluster))
    answer = cluster.provision("--only", "mpi", inventory=cluster.variant(**choice))
    assert transports(answer) == [("passed", "sockets")]
    assert sum(packets(cluster)) - before < 100  # A rank that has a port sends a few to itself.
