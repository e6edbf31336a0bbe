"""Nodes that come with an Open MPI of their own under /opt, and with their own host names."""

import re

import pytest

from tests.support import jobs, journey, own_mpi
from tests.support.rig import ROOT, VM_PACKAGES, rig

pytestmark = pytest.mark.slow

_PACKAGES = [name for name in VM_PACKAGES if "openmpi" not in name]
_TRAIN = ["sh", "-c", 'OMPI_CC=gcc mpicc -o "train$RANK" train_mpi.c && exec "./train$RANK"']
_SEND = f"--send {ROOT / 'cluster_setup/features/smoke/programs/train_mpi.c'}"
_WITHOUT_SLURM = "export OMPI_MCA_ras=^slurm OMPI_MCA_plm=^slurm"


@pytest.fixture(scope="module")
def bare():
    with rig("own-mpi", lambda: {"mpi_prefix": own_mpi.PREFIX}, nodes=2, preinstall=_PACKAGES) as cluster:
        cluster.sh("n2", "hostname gpu-b; echo gpu-b >/etc/hostname")
        yield cluster


def test_a_node_without_it_stops_the_run_before_any_change(bare):
    own_mpi.install(bare, nodes=["n1"])
    answer = bare.provision(status=1)
    assert (answer.blamed, answer.changes) == ([("mpi-missing", ["n2"])], [])


@pytest.fixture(scope="module")
def first_run(bare):
    before = own_mpi.fingerprints(bare, own_mpi.install(bare))
    return before, bare.provision()


@pytest.fixture
def cluster(bare, first_run):
    return bare


def test_the_smoke_job_trains_with_it_and_no_other_is_installed(cluster, first_run):
    before, answer = first_run
    journey.assert_trained(answer.json, 2, programs=["mpi"])
    assert [job["transport"] for job in answer.json["smoke"]["jobs"]] == ["sockets", "sockets"]
    assert any("inside their allocation" in note for note in answer.json["notes"])
    assert own_mpi.fingerprints(cluster) == before
    assert cluster.everywhere("dpkg-query -W | grep -E 'openmpi|mpich|rdma-core'; ls /etc/openmpi", status=2) == [
        "",
        "",
    ]
    assert cluster.sh("n1", "ssh n2 command -v mpirun", "trainer") == f"{own_mpi.PREFIX}/bin/mpirun"
    assert cluster.provision("--no-smoke").changes == []


@pytest.mark.parametrize("launcher", ["mpirun", "srun", "sbatch"])
def test_a_users_program_joins_into_one_job(cluster, launcher):
    said = jobs.run(cluster, f"--launcher {launcher} --per-node 2 {_SEND}", *_TRAIN).stdout
    assert sorted(re.findall(r'"rank": (\d), "world_size": 4, "hosts": 2', said)) == ["0", "1", "2", "3"]


def test_inside_the_allocation_ranks_are_slurms_and_end_together(cluster):
    show = 'echo "is $RANK $(uname -n) $SLURMD_NODENAME $MASTER_ADDR"'
    said = jobs.run(cluster, "--per-node 1", "sh", "-c", show).stdout
    assert sorted(re.findall(r"is (.*)", said)) == ["0 n1 n1 n1", "1 gpu-b n2 n1"]
    for launcher in ("srun", "sbatch"):  # Here mpirun does not know its own node by Slurm's name.
        alone = jobs.run(cluster, f"--launcher {launcher} --hosts n2 --per-node 1 --time 1", "sh", "-c", show)
        assert re.findall(r"(?m)^is (.*)", alone.stdout) == ["0 gpu-b n2 n2"]
    jobs.assert_arguments_arrive(cluster, "--launcher srun")
    jobs.assert_a_failure_ends_the_job(cluster, "--launcher srun")


def test_an_mpi_that_knows_nothing_of_slurm_reaches_the_allocation_by_ssh(cluster):
    with cluster.broken("n1", f"echo '{_WITHOUT_SLURM}' >/etc/profile.d/site.sh", "rm /etc/profile.d/site.sh"):
        said = jobs.run(cluster, f"--launcher srun --per-node 1 {_SEND}", *_TRAIN).stdout
    assert said.count('"world_size": 2, "hosts": 2') == 2


def test_verify_passes_and_names_a_login_that_has_another_mpirun(cluster):
    journey.assert_trained(cluster.verify().json, 2, programs=["mpi"])
    other = f"mkdir -p /opt/other; cp {own_mpi.PREFIX}/bin/orterun /opt/other/mpirun"
    cluster.sh("n2", f"{other}; sed -i '/^case $- in/i PATH=/opt/other:$PATH' ~trainer/.bashrc")
    (finding,) = cluster.verify("--quick", status=1).errors
    assert (finding["id"], finding["nodes"]) == ("pmi-mismatch", ["n2"])
    assert cluster.follow(finding["fix"]) == 1
    cluster.verify("--quick")


def test_open_mpi_5_works_too_and_a_node_with_another_version_is_named(cluster):
    newer = own_mpi.install(cluster, "5.0.8")
    inventory = cluster.variant(mpi_prefix="/opt/mpi")
    cluster.sh("n1", f"ln -s {newer} /opt/mpi")
    cluster.sh("n2", f"ln -s {own_mpi.PREFIX} /opt/mpi")
    (finding,) = cluster.provision("--dry-run", inventory=inventory).json["findings"]
    assert (finding["id"], finding["nodes"]) == ("mpi-versions-differ", ["n2"])
    cluster.sh("n2", f"ln -sfn {newer} /opt/mpi")
    journey.assert_trained(cluster.provision(inventory=inventory).json, 2, programs=["mpi"])
