"""The lines of env.sh that name the RDMA ports, in a real shell."""

import subprocess

from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.mpi.rdma_variables import assignment_lines
from cluster_setup.features.rdma.survey import Fabric, Port
from tests.support.surveys import survey


def lines(node):
    devices = {"n1": "mlx5_0", "n2": "mlx5_3"}
    unusual = {
        name: {"fabric": Fabric((Port(device, 1, "InfiniBand", "ACTIVE", "LinkUp", 200),))}
        for name, device in devices.items()
    }
    cluster = survey(devices, unusual)
    return "\n".join(assignment_lines(NodeContext.of(cluster, node), sh("export")))


def test_another_nodes_values_are_replaced_and_a_jobs_own_are_kept():
    script = f"set -eu\n{lines('n1')}\nUCX_NET_DEVICES=all\n{lines('n2')}\necho $NCCL_IB_HCA $UCX_NET_DEVICES"
    done = subprocess.run(["/bin/sh", "-c", script], env={}, capture_output=True, text=True, check=True)
    assert done.stdout == "=mlx5_3:1 all\n"
