"""Users train from their laptops: with the frameworks that wrap PyTorch, and in environments of their own."""

import shlex
import shutil

import pytest

from cluster_setup.lab.installer import conda_installer
from tests.support.jobs import EXAMPLES, THEN_LIST_THREADS, assert_no_gloo_thread, assert_trained
from tests.support.people import enrol
from tests.support.rig import VM_PACKAGES, rig

pytestmark = pytest.mark.slow

SCRIPTS = ["lightning_trainer.py", "accelerate_loop.py", "transformers_trainer.py"]
ENVS = {
    "train": {"packages": ["python=3.11", "pytorch-cpu", "numpy", "lightning", "accelerate", "transformers"]},
    "second": {"packages": ["python=3.11"], "nodes": "n2"},
}


@pytest.fixture(scope="module")
def group():
    with rig(
        "trainers",
        lambda: {"conda_installer": str(conda_installer()), "conda_envs": ENVS},
        nodes=2,
        preinstall=VM_PACKAGES,
    ) as cluster:
        people = enrol(cluster, "ana", "bo")
        cluster.converge()
        yield cluster, *people


def test_two_users_each_go_from_a_folder_to_a_checkpoint(group):
    _, *people = group
    for each in people:
        shutil.copy(EXAMPLES / "lightning_trainer.py", each.folder / "train.py")
        each.submit("--name first --env train --per-node 1 --send . -- python train.py")
    for each in people:
        assert_trained(each("logs --follow first").stdout)
        each("fetch first checkpoints")
        (checkpoint,) = (each.folder / "checkpoints").glob("*.ckpt")
        assert checkpoint.read_bytes().startswith(b"PK") and each.job("first")["state"] == "done"


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_frameworks_script_trains_under_srun_and_frees_its_process_group(group, script):
    _, ana, _ = group
    options = f"--launcher srun --env train --per-node 1 --send {EXAMPLES / script}"
    said = ana(f"run {options} -- python -c {shlex.quote(THEN_LIST_THREADS)} {script}").stdout
    assert_trained(said)
    assert_no_gloo_thread(said)


@pytest.mark.parametrize("launcher", ["mpirun", "torchrun", "sbatch"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_frameworks_script_trains_unchanged(group, script, launcher):
    _, ana, _ = group
    way = "inventory" if launcher == "mpirun" else "laptop"  # Outside Slurm, a rank has only our variables to go by.
    assert_trained(
        ana(
            f"run --launcher {launcher} --env train --per-node 1 --send {EXAMPLES / script} -- python {script}", way
        ).stdout
    )


def test_lightning_trains_under_mpirun_inside_an_allocation(group):
    _, ana, _ = group
    script = EXAMPLES / "lightning_trainer.py"
    said = ana(f"run --launcher mpirun --env train --per-node 2 --send {script} -- python {script.name}").stdout
    assert_trained(said, per_node=2)


def test_an_environment_is_only_on_its_nodes(group):
    cluster, ana, _ = group
    assert cluster.everywhere("ls /opt/miniconda3/envs") == ["train", "second\ntrain"]
    assert ana("run --env second --per-node 1 -- uname -n").stdout == "n2\n"
    cluster.verify("--quick", inventory=cluster.inventory)


@pytest.mark.parametrize(
    "make",
    [
        "conda activate train && python -m venv --system-site-packages env && env/bin/pip install -q six==1.16.0",
        "conda create -qy --prefix ./env python=3.11 six=1.16.0",
    ],
    ids=["virtualenv", "conda"],
)
def test_a_user_makes_an_environment_through_the_sites_proxy(group, make):
    cluster, _, bo = group
    directory = cluster.sh("n1", f"cd $(mktemp -d /srv/share/bo.XXXXXX) && {{ {make}; }} >&2 && pwd", "bo")
    assert (
        bo(f"run --env {directory}/env --per-node 1 -- python -c 'import six; print(six.__file__)'").stdout.count(
            directory
        )
        == 2
    )
