"""What must hold on any provisioned cluster that has the environment `train`."""

import json
from itertools import product

_ALL_REDUCE = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print("total", total.item())
dist.destroy_process_group()
"""
_MPI_SIZE = r"""
#include <mpi.h>
#include <stdio.h>
int main(void) {
    int size;
    MPI_Init(0, 0);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("size %d\n", size);
    return MPI_Finalize();
}
"""


def assert_trained(report, size, programs=("mpi", "pytorch")):
    assert report["ok"] and report["smoke"]["ok"]
    jobs = report["smoke"]["jobs"]
    assert [(job["program"], job["launcher"]) for job in jobs] == list(product(programs, ["mpirun", "srun"]))
    for job in jobs:
        assert (job["status"], job["world_size"]) == ("passed", size)
        assert job["losses"][-1] < job["losses"][0] / 2
        assert job["latency_us"] > 0 and job["bandwidth_mb_s"] > 0


def assert_second_run_is_idle(rig):
    look = (
        "systemctl show --property=InvocationID ssh munge slurmd slurmctld systemd-logind; find /etc -newer /run/mark"
    )
    rig.everywhere("touch /run/mark")
    before = rig.everywhere(look)
    assert rig.provision("--no-smoke").json["changes"] == []
    assert rig.everywhere(look) == before


def assert_plain_ssh(rig):
    for user, source in product(["root", "trainer"], rig.nodes):
        targets = [*rig.nodes, *map(rig.lab.address, rig.nodes)]
        said = rig.sh(source, f"for node in {' '.join(targets)}; do ssh $node hostname 2>&1; done", user)
        assert said.split() == rig.nodes * 2


def assert_plain_launchers(rig):
    size = len(rig.nodes)
    mpirun = f"mpirun --hostfile /etc/cluster-setup/hostfile --map-by node -np {size} hostname"
    for command in (mpirun, f"srun -N {size} hostname"):
        assert sorted(rig.sh("n1", command, "trainer").split()) == rig.nodes


def assert_torchrun_in_a_batch_job(rig):
    size = len(rig.nodes)
    script = f"""#!/bin/bash
conda activate train
srun torchrun --nnodes {size} --rdzv-backend c10d --rdzv-endpoint n1:29500 all_reduce.py"""
    rig.sh("n1", f"cd /srv/share; echo '{_ALL_REDUCE}' >all_reduce.py; echo '{script}' >all_reduce.sh", "trainer")
    said = rig.sh("n1", f"cd /srv/share; sbatch --wait -t 5 -N {size} -o job.out all_reduce.sh; cat job.out", "trainer")
    assert said.count(f"total {size * (size + 1) // 2}") == size


def assert_whole_journey(rig, programs=("mpi", "pytorch")):
    """From the first run to a smoke job, a `verify` with no finding, and a run with no change. Return its notes."""
    size = len(rig.nodes)
    first = rig.provision().json
    assert_trained(first, size, programs)
    checked = rig.verify(inventory=rig.inventory).json
    assert_trained(checked, size, programs)
    assert checked["findings"] == []
    assert_second_run_is_idle(rig)
    assert_plain_ssh(rig)
    assert_plain_launchers(rig)
    assert set(checked["notes"]) <= set(first["notes"])
    return "\n".join(checked["notes"])


def assert_mpi_runs_by_each_launcher(rig):
    size = len(rig.nodes)
    rig.sh("n1", f"cd /srv/share; echo '{_MPI_SIZE}' >size.c; mpicc -o size size.c", "trainer")
    for launcher in ("mpirun", "srun", "sbatch"):
        run = ("run", "-i", rig.without_envs, "--launcher", launcher, "--per-node", "1")
        assert rig.command(*run, "--", "/srv/share/size").stdout.count(f"size {size}") == size


def assert_a_user_needs_no_help(rig):
    """The users' commands read Slurm's output, which differs between its versions."""
    size = len(rig.nodes)

    def use(line):
        return rig.sh("n2", f"cd /srv/share; cluster-setup {line}", "trainer")

    for launcher in ("srun", "mpirun"):
        id = use(f"run --detach --name {launcher} --launcher {launcher} --per-node 1 -- ./size")
        assert use(f"logs --follow {launcher}").count(f"size {size}") == size
        (job,) = json.loads(use(f"jobs {launcher} --json"))["jobs"]
        assert (job["id"], job["state"], job["nodes"]) == (int(id), "done", rig.nodes)
    assert use("run --launcher mpirun --per-node 2 -- ./size").count(f"size {2 * size}") == 2 * size
    id = int(use("run --detach -- sleep 600"))
    assert [job["id"] for job in json.loads(use("status --json"))["jobs"]] == [id]
    use(f"cancel {id}")
    assert json.loads(use(f"jobs {id} --json"))["jobs"][0]["state"] == "cancelled"
