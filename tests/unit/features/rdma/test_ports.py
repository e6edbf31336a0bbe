"""Which ports carry jobs, what the libraries are told, and what follows from an MPI of the site's."""

from dataclasses import replace
from pathlib import Path

import pytest

from cluster_setup.client.launchers import LAUNCHERS, sbatch
from cluster_setup.client.run.builder import JobBuilder
from cluster_setup.client.run.placement import NodeUsage, place
from cluster_setup.client.run.request import Request
from cluster_setup.client.slurm.nodes import SlurmNode
from cluster_setup.core.diagnosis.check import Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.distros.debian import DEBIAN
from cluster_setup.core.inventory import InventorySource
from cluster_setup.core.paths import ENV_SH
from cluster_setup.core.stage import NodeContext
from cluster_setup.features import all_features
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.device import Device
from cluster_setup.features.accelerators.vendors import NVIDIA
from cluster_setup.features.jobs.describing import describe
from cluster_setup.features.mpi import survey as mpi
from cluster_setup.features.mpi.rdma_variables import variables
from cluster_setup.features.mpi.stage import STAGE
from cluster_setup.features.rdma import selection
from cluster_setup.features.rdma import survey as fabric
from cluster_setup.features.rdma.checks import CHECK
from cluster_setup.features.rdma.preparation import unknown_ports
from cluster_setup.features.rdma.survey import Fabric, Port
from cluster_setup.features.smoke.program import MPI, Program, programs
from tests.support.surveys import resources, survey, text

PREFIX = "/opt/mpi-4.1.6"
# What conda-forge's build answers.
OWN_MPI = f"""version=4.1.6
components=btl:openib btl:tcp btl:smcuda btl:vader btl:self pml:v pml:cm pml:ob1 pml:monitoring
target={PREFIX}/bin/orterun
pmix=
"""


def ib(device="mlx5_0", gigabits=200, **more):
    return replace(Port(device, 1, "InfiniBand", "ACTIVE", "LinkUp", gigabits), **more)


def roce(device="mlx5_2", gigabits=100, **more):
    return replace(ib(device, gigabits, kind="RoCE", interface="eth0"), **more)


def down(port):
    return replace(port, state="DOWN", physical="Polling", gigabits=10)


def having(*ports, named=None, more=None, **settings):
    """Return a survey with a node for each list of ports.

    `named` has some nodes' `rdma_ports`, and `more` has further facts for all nodes.
    """
    unusual = {f"n{number}": {"fabric": Fabric(tuple(own)), **(more or {})} for number, own in enumerate(ports, 1)}
    hosts = [(node, {"rdma_ports": named[node]} if node in (named or {}) else {}) for node in unusual]
    source = InventorySource("inventory.py", Path(), {"all": (hosts, settings)}, all_features())
    return replace(survey(unusual, unusual, **settings), cluster=source.read()[1])


def chosen(cluster):
    return [" ".join(port.device for port in selection.ports(cluster, node)) for node in cluster.facts]


def context(cluster, node="n1"):
    return NodeContext.of(cluster, node)


def findings(cluster):
    return [(each.id, each.nodes) for each in STAGE.preflight(cluster) if not isinstance(each, str)]


def sysfs(device, layer, node_type="1: CA"):
    port = f"{device}/ports/1"
    return (
        f"{device}/node_type:{node_type};{port}/state:4: ACTIVE;{port}/phys_state:5: LinkUp;"
        f"{port}/rate:200 Gb/sec (4X HDR);{port}/link_layer:{layer};"
    )


def test_only_infiniband_and_roce_ports_are_read():
    others = sysfs("hfi1_0", "InfiniBand") + sysfs("siw0", "Ethernet", "4: RNIC") + sysfs("efa_0", "Unknown", "7: x")
    answer = sysfs("mlx5_0", "InfiniBand") + others + sysfs("a`id`", "InfiniBand") + "mlx5_0/verbs:yes;ofed:yes;"
    assert fabric.read(answer) == Fabric((ib(),), ofed=True)
    assert fabric.read("") == Fabric()


def test_a_capture_of_soft_roce():
    found = fabric.read(
        "rxe7/node_type:1: CA;rxe7/parent:eth0;rxe7/ports/1/state:4: ACTIVE;rxe7/ports/1/phys_state:5: LinkUp;"
        "rxe7/ports/1/rate:2.5 Gb/sec (1X SDR);rxe7/ports/1/link_layer:Ethernet;"
        "rxe7/ports/1/gid_attrs/ndevs/0:eth0;rxe7/verbs:yes;"
    )
    assert found == Fabric((roce("rxe7", 2.5, software=True),))
    cluster = having(found.ports, [roce()])
    assert [variables(context(cluster, node)).get("UCX_UD_VERBS_ETH_DGID_CHECK") for node in cluster.facts] == [
        "n",
        None,
    ]


@pytest.mark.parametrize(
    ("ports", "expected"),
    [
        ([[ib(), roce()], [ib("ibp5s0")], []], ["mlx5_0", "ibp5s0", ""]),
        ([[roce()], [roce("rxe0", 2.5, software=True)]], ["mlx5_2", "rxe0"]),
        ([[roce(gigabits=25)], [roce("irdma0", interface="eth1")]], ["", ""]),
        ([[ib(), down(ib("mlx5_1"))]] * 2, ["mlx5_0"] * 2),
        ([[ib(), down(ib("mlx5_1"))], [down(ib()), ib("mlx5_1")]], ["mlx5_0", "mlx5_1"]),
        ([[down(ib()), roce()], [ib(), roce()]], ["mlx5_0"] * 2),
        ([[down(ib())], [down(ib())], [ib()]], ["", "", "mlx5_0"]),
    ],
)
def test_the_choice_of_ports(ports, expected):
    assert chosen(having(*ports)) == expected


def test_a_container_that_only_sees_its_hosts_ports_has_none():
    cluster = having([ib(has_file=False)], [ib()], more={"container": True})
    assert chosen(cluster) == ["", "mlx5_0"]


def test_named_ports_win_and_an_unknown_one_is_refused():
    cluster = having(*[[ib(), roce(gigabits=25)]] * 3, named={"n1": "mlx5_2", "n2": [], "n3": ["mlx5_0:2"]})
    assert chosen(cluster) == ["mlx5_2", "", ""]
    assert findings(cluster) == [("rdma-port-missing", ("n3",))]


def test_a_nic_that_merely_could_do_roce_changes_nothing_and_is_mentioned():
    cluster = having([roce(gigabits=25)], [])
    assert text(cluster, "n1", "mpi", ENV_SH) == text(having([], []), "n1", "mpi", ENV_SH)
    assert "rdma-core" not in STAGE.packages(context(cluster))
    (note,) = STAGE.preflight(cluster)
    assert "RoCE ports of n1" in note


def test_each_node_names_its_own_ports_and_open_mpi_is_told_the_same_everywhere():
    cluster = having([ib(), ib("mlx5_1")], [])
    first, second = (variables(context(cluster, node)) for node in cluster.facts)
    assert [(each["NCCL_IB_HCA"], each["UCX_NET_DEVICES"]) for each in (first, second)] == [
        ("=mlx5_0:1,mlx5_1:1", "mlx5_0:1,mlx5_1:1,eth0"),
        ("=none", "eth0"),
    ]
    assert [name for name in first if first[name] != second[name] and name.startswith("OMPI_")] == []
    assert "NCCL_IB_HCA==none" in text(cluster, "n2", "slurm", "/etc/cluster-setup/slurm-task-prolog")


def test_rdma_core_is_installed_only_where_there_are_ports_and_no_ofed():
    clusters = (
        having([ib()]),
        having([]),
        having([ib()], rdma=False),
        having([], more={"fabric": Fabric((ib(),), True)}),
    )
    assert ["rdma-core" in STAGE.packages(context(each)) for each in clusters] == [True, False, False, False]
    assert variables(context(clusters[2]))["NCCL_IB_DISABLE"] == "1"


@pytest.mark.parametrize(
    ("ports", "expected"),
    [
        ([[ib(), ib("mlx5_1", 100)], [ib("a", 100), ib("b")], []], []),
        ([[ib()], [down(ib())]], [("rdma-port-down", ("n2",), "error")]),
        ([[ib(gigabits=50)], [ib()]], [("rdma-port-slow", ("n1",), "warning")]),
        ([[ib(gigabits=100)], [ib()], [ib(gigabits=100)]], []),
        ([[ib(state="INIT")]], [("rdma-port-down", ("n1",), "warning")]),
    ],
)
def test_verify_flags_the_odd_port(ports, expected):
    cluster = having(*ports)
    check_run = CheckRun(cluster, None, list(cluster.facts))
    check_run.ask = lambda script, nodes: {}
    found = [(each.id, each.nodes, each.severity) for each in CHECK.run(check_run) if isinstance(each, Symptom)]
    assert found == expected


def test_where_only_some_nodes_have_ports_those_also_train_by_themselves():
    cluster = having([], [ib()], [ib()])
    planned = [(nodes, each.can_use_rdma(cluster, nodes)) for each, nodes in programs(cluster, cluster.facts, None)]
    assert planned == [(["n1", "n2", "n3"], False), (["n2", "n3"], True)]


def test_only_mpi_and_nccl_are_held_to_rdma():
    cluster = having([ib()], [ib()])
    torch = [Program("pytorch", "train", (), backend) for backend in ("nccl", "gloo", "hccl")]
    assert [each.can_use_rdma(cluster, ["n1", "n2"]) for each in (MPI, *torch)] == [True, True, False, False]


def job(cluster, **asked):
    request = Request(command=["train"], **asked)
    uses = dict.fromkeys(cluster.facts, NodeUsage(slurm=SlurmNode("", ("main",), "idle")))
    return JobBuilder(request, describe(cluster), "root", "job-1").job(
        place(request, describe(cluster), uses, {}, False)
    )


def test_nccl_keeps_to_sockets_in_a_job_of_which_one_node_has_no_port():
    cluster = having([ib()], [ib()], [], more={"stack": Stack(NVIDIA, True, (Device(0, "/dev/nvidia0"),))})
    assert "NCCL_IB_DISABLE=1" in job(cluster).options
    assert "NCCL_IB_DISABLE=1" not in job(cluster, hosts=["n1", "n2"]).options


def with_mpi(*answers, ports=()):
    unusual = {
        f"n{number}": {"mpi": mpi.read(answer, PREFIX, DEBIAN), "fabric": Fabric(ports)}
        for number, answer in enumerate(answers, 1)
    }
    return survey(unusual, unusual, mpi_prefix=PREFIX)


def test_the_sites_mpi_is_on_the_path_and_neither_joined_by_another_nor_written_to():
    cluster = with_mpi(OWN_MPI)
    assert set(STAGE.packages(context(cluster))) == {"gcc", "libc6-dev"}
    assert f"PATH={PREFIX}/bin:" in text(cluster, "n1", "mpi", ENV_SH)
    assert not any("openmpi" in (each.writes() or "") for each in resources(cluster, "n1", "mpi"))


def test_a_missing_mpi_and_an_odd_version_are_named():
    cluster = with_mpi(OWN_MPI.replace("=4.1.6", "=4.0.3"), OWN_MPI, OWN_MPI, "trouble=it has no bin/mpicc")
    assert findings(cluster) == [("mpi-missing", ("n4",)), ("mpi-versions-differ", ("n1",))]


def test_the_sites_mpi_uses_the_ports_only_if_it_has_a_component_for_them():
    assert variables(context(with_mpi(OWN_MPI, ports=(ib(),))))["OMPI_MCA_btl_openib_if_include"] == "mlx5_0:1"
    cluster = with_mpi(*[OWN_MPI.replace("btl:openib", "")] * 2, ports=(ib(),))
    assert findings(cluster) == [("mpi-without-rdma", ("n1", "n2"))]
    assert not MPI.can_use_rdma(cluster, ["n1", "n2"])


@pytest.mark.parametrize(
    ("pmix", "by_mpirun"), [("", True), (f"{PREFIX}/lib/libpmix.so.2", True), ("/lib64/libpmix.so.2", False)]
)
def test_srun_starts_the_ranks_only_if_the_sites_mpi_has_slurms_pmix(pmix, by_mpirun):
    cluster = with_mpi(*[OWN_MPI.replace("pmix=", f"pmix={pmix}")] * 2)
    scripts = LAUNCHERS["srun"].script(job(cluster)), sbatch.batch_script(job(cluster, launcher="sbatch"))
    assert [f"{PREFIX}/bin/mpirun" in script for script in scripts] == [by_mpirun] * 2
    assert "mpirun" not in LAUNCHERS["tensorflow"].script(job(cluster, launcher="tensorflow"))


def test_ports_that_manage_nvswitches_give_way_to_the_real_fabric():
    own = [ib("mlx5_0", 100, manages_nvswitch=True), roce("mlx5_4", 400)]
    assert [port.name for port in selection.ports(having(own, own), "n1")] == ["mlx5_4:1"]


def test_openib_is_kept_off_them_where_they_are_the_only_ports():
    cluster = with_mpi(OWN_MPI, ports=(ib(manages_nvswitch=True),))
    assert variables(context(cluster))["OMPI_MCA_btl_openib_if_include"] == "none"


def test_nccl_is_kept_off_them_where_they_are_the_only_ports():
    cluster = having([ib(manages_nvswitch=True)], [ib(manages_nvswitch=True)])
    assert variables(NodeContext(cluster, cluster.cluster.head))["NCCL_IB_HCA"] == "=none"
    assert not selection.joins(cluster, ["n1", "n2"])


def test_naming_one_is_refused():
    (finding,) = unknown_ports(having([ib(manages_nvswitch=True), ib("mlx5_4")], named={"n1": ["mlx5_0", "mlx5_4"]}))
    assert finding.cause == "`rdma_ports` names mlx5_0:1, which leads only to the node's own NVSwitches"
