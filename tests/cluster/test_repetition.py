"""A healthy cluster passes every time, on an idle machine and on a busy one."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import jobs
from tests.support.journey import assert_trained
from tests.support.rig import rig, with_torch

pytestmark = pytest.mark.slow

SMOKE_RUNS = int(os.environ.get("SMOKE_RUNS", "25"))


@pytest.fixture(scope="module")
def cluster():
    with rig("repetition", with_torch, nodes=2) as cluster:
        assert_trained(cluster.provision().json, 2)
        yield cluster


@contextmanager
def busy():
    """A process that computes, for each of this machine's processors."""
    loops = [subprocess.Popen(["timeout", "3000", "sha256sum", "/dev/zero"]) for _ in range(os.cpu_count())]
    try:
        yield
    finally:
        for loop in loops:
            loop.terminate()
            loop.wait()


def test_the_smoke_job_passes_many_times_in_a_row(cluster):
    for _ in range(SMOKE_RUNS):
        assert_trained(cluster.command("smoke", cluster.inventory, "--json").json, 2)


@pytest.mark.parametrize("round", range(2))
def test_every_command_and_launcher_passes_on_a_busy_machine(cluster, round):
    with busy():
        answer = cluster.provision()
        assert answer.changes == [] and answer.json["smoke"]["ok"]
        assert cluster.verify("--quick").errors == []
        for launcher in ("mpirun", "srun", "sbatch", "torchrun"):
            options = f"--per-node 1 --launcher {launcher} --env train --send {jobs.EXAMPLES}/torch_ddp.py"
            jobs.assert_trained(jobs.run(cluster, options, "python", "torch_ddp.py").stdout)
