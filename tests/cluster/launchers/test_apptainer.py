"""Apptainer from conda-forge, with images from a file and from a private registry."""

import signal
from pathlib import Path

import pytest

from tests.support import images, jobs
from tests.support.images import PASSWORD, PRIVATE
from tests.support.jobs import EXAMPLES, run, running
from tests.support.rig import TORCH

pytestmark = pytest.mark.slow

LOGIN = {"PULL": PASSWORD}


@pytest.fixture(scope="module")
def inventory(cluster, tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    usual = {"file": images.archive(cluster, directory / "small one.tar", "first")}

    def write(conda_envs=None, **more):
        settings = {"packages": images.REGISTRY_PACKAGES, "no_proxy": ["198.18.0.11"], "conda_envs": conda_envs or {}}
        name = "apptainer-with-envs" if conda_envs else "apptainer"
        return cluster.variant(name, container_runtime="apptainer", container_images=usual | more, **settings)

    return write


@pytest.fixture(scope="module")
def with_pytorch(cluster, inventory):
    path = inventory(conda_envs=TORCH)
    cluster.provision("--no-smoke", inventory=path)
    return path


@pytest.mark.every_ci
def test_one_node_builds_the_image_and_the_other_copies_it(cluster, inventory):
    changes = cluster.converge(inventory()).changes
    assert {("n1", "fetch the image file"), ("n2", "copy the image file from n1")} <= set(changes)
    assert cluster.sh("n2", "apptainer exec /var/lib/cluster-setup/images/file.sif cat /edition", "trainer") == "first"


@pytest.mark.parametrize("launcher", ["mpirun", "srun", "sbatch", "torchrun"])
def test_each_rank_runs_inside(cluster, with_pytorch, launcher):
    images.assert_ranks_run_inside(cluster, f"--launcher {launcher} --container file", "first", inventory=with_pytorch)


def test_it_trains_inside_under_slurm(cluster, with_pytorch):
    options = f"--container file --per-node 1 --bind /opt/miniconda3 --send {EXAMPLES}/torch_ddp.py"
    python = "/opt/miniconda3/envs/train/bin/python"
    jobs.assert_trained(run(cluster, options, python, "torch_ddp.py", inventory=with_pytorch).stdout)


def test_arguments_failures_and_ctrl_c_get_through(cluster, inventory):
    jobs.assert_arguments_arrive(cluster, "--container file", inventory=inventory())
    options = "--container file --launcher mpirun --per-node 1"
    assert (
        "Rank 0 on n1"
        in run(cluster, f"{options} --nodes 1", "sh", "-c", "exit 5", inventory=inventory(), status=5).stderr
    )
    with running(cluster, options, *jobs.SLEEPERS["plain"], inventory=inventory()) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert jobs.leftovers(cluster) == []


def test_a_cut_off_image_is_drift_on_its_node(cluster, inventory):
    cluster.sh("n1", "truncate -s 1000 /var/lib/cluster-setup/images/file.sif")
    answer = cluster.verify("--quick", inventory=inventory(), status=1)
    assert answer.blamed == [("drift-containers", ["n1"])]
    assert cluster.converge(inventory()).changes == [("n1", "copy the image file from n2")]


@pytest.mark.every_ci
def test_a_private_image_is_pulled_once_and_its_password_kept_quiet(cluster, inventory, tmp_path):
    images.publish(cluster, Path(images.archive(cluster, tmp_path / "second.tar", "second")))
    refused = cluster.provision("--no-smoke", inventory=inventory(pulled=PRIVATE), env={"PULL": "wrong"}, status=1)
    assert "authentication required" in refused.errors[0]["evidence"]
    answer = cluster.converge(inventory(pulled=PRIVATE), env=LOGIN)
    assert answer.changes == [("n1", "fetch the image pulled"), ("n2", "copy the image pulled from n1")]
    assert "ecret" not in answer.stdout + answer.stderr
    assert cluster.sh("n1", "journalctl -u docker-registry -o cat | grep -c ^198.18.0.12", status=1) == "0"
    images.assert_ranks_run_inside(cluster, "--container pulled", "second", inventory=inventory(pulled=PRIVATE))


@pytest.mark.every_ci
def test_a_sif_file_replaces_the_image_of_that_name(cluster, inventory):
    cluster.sh("n1", "cp /var/lib/cluster-setup/images/pulled.sif /srv/share/second.sif")
    changed = inventory(file=str(cluster.lab.directory / "share/second.sif"))
    cluster.converge(changed)
    assert cluster.everywhere("ls /var/lib/cluster-setup/images | grep -c ^file@") == ["1", "1"]
    images.assert_ranks_run_inside(cluster, "--container file", "second", inventory=changed)
