"""A change that would break running work waits, and says for what."""

import re

import pytest

from cluster_setup.core.shell import program, words
from cluster_setup.features.conda.resources import environment_work_script
from tests.support import jobs
from tests.support.jobs import slurm_job
from tests.support.rig import TORCH


def with_tools(cluster, *packages):
    return cluster.variant(conda_envs={**TORCH, "tools": {"packages": ["zlib", *packages]}})


def waiting(answer):
    return {(each["severity"], *each["nodes"], each["cause"]) for each in answer.json["findings"]}


@pytest.fixture
def tools(cluster):
    cluster.provision("--no-smoke", inventory=with_tools(cluster))
    yield
    cluster.everywhere("rm -rf /opt/miniconda3/envs/tools /opt/miniconda3/.cluster-setup/tools*")


def test_an_environment_is_not_rebuilt_under_a_job(cluster, tools):
    grown, inode = with_tools(cluster, "bzip2"), "stat -c %i /opt/miniconda3/envs/tools/conda-meta"
    before = cluster.everywhere(inode)
    with slurm_job(cluster, "n2", first="conda activate tools", last="ls $CONDA_PREFIX/lib/libz.so") as id:
        change = "copy the conda environment tools from n1"
        cause = f"the stage conda waits: to {change} would break Slurm job {id} of trainer"
        dry = cluster.provision("--dry-run", inventory=grown)
        assert waiting(dry) == {("warning", "n2", cause)}
        assert ("n1", "update the conda environment tools") in dry.changes
        cluster.sh("n3", "rm /etc/cluster-setup/hostfile")
        answer = cluster.provision("--no-smoke", inventory=grown, status=1)
        assert waiting(answer) == {("error", "n2", cause)}
        assert "✓ mpi" in answer.stderr and "✓ conda" not in answer.stderr
        assert answer.changes == [("n3", "create /etc/cluster-setup/hostfile")]
        assert cluster.everywhere(inode) == before

    options = "--launcher mpirun --hosts n3 --per-node 1 --env tools"
    with jobs.running(cluster, options, *jobs.SLEEPERS["plain"], ranks=1, inventory=grown):
        (error,) = cluster.provision("--no-smoke", inventory=grown, status=1).errors
        assert error["nodes"] == ["n3"] and re.search(r"would break job-\w+ of trainer$", error["cause"])
        answer = cluster.provision("--no-smoke", "--interrupt-jobs", inventory=grown)
        (warning,) = answer.json["findings"]
        assert (len(answer.changes), warning["id"], warning["nodes"]) == (3, "jobs-interrupted", ["n3"])
        assert re.search(r"may break job-\w+ of trainer$", warning["cause"])
    jobs.assert_soon_gone(cluster)
    assert cluster.everywhere("ls /opt/miniconda3/envs/tools/bin/bzip2") != []


@pytest.mark.parametrize(
    ("first", "counts"),
    [
        ("conda activate tools; touch began; until [ -e go ]; do sleep 0.001; done", True),
        ("conda activate train; tail -f /dev/null --pid $$ & sleep 0.5", False),
    ],
    ids=["brief-commands", "another-environment"],
)
def test_whether_a_job_uses_an_environment_does_not_depend_on_the_moment(cluster, tools, first, counts):
    listing = words("bash", "-c", program(environment_work_script("/opt/miniconda3/envs/tools")).quoted)
    with slurm_job(cluster, "n2", first=first) as id:
        assert {cluster.sh("n2", listing) for _ in range(10)} == {f"Slurm job {id} of trainer" if counts else ""}


@pytest.mark.parametrize(
    ("settings", "where"),
    [
        ({"hosts": {"n1": {}, "n2": {}}}, " on the dropped node n3"),
        ({"slurm_partitions": {"other": {}}}, " in the dropped partition [a-z]+"),
        ({"slurm_extra": ["SelectType=select/linear", "SelectTypeParameters=CR_Memory"]}, ""),
    ],
    ids=["its-node", "its-partition", "a-plugin"],
)
def test_slurm_does_not_lose_a_job_with(cluster, settings, where):
    with slurm_job(cluster, "n3") as id:
        answer = cluster.provision("--no-smoke", "--only", "slurm", inventory=cluster.variant(**settings), status=1)
    assert answer.changes == [] and {error["id"] for error in answer.errors} == {"jobs-running"}
    assert re.search(f"would break Slurm job {id} of trainer{where}$", answer.errors[0]["cause"])


def test_a_job_on_a_dropped_node_can_still_log_in_to_and_from_it(cluster):
    inventory = cluster.variant(hosts={"n1": {}, "n2": {}})
    try:
        with slurm_job(cluster, "n3"):
            answer = cluster.provision("--no-smoke", inventory=inventory, status=1)
            assert cluster.sh("n2", "ssh -o BatchMode=yes n3 ssh -o BatchMode=yes n2 hostname", "trainer") == "n2"
        assert {error["id"] for error in answer.errors} == {"jobs-running"}
    finally:
        cluster.provision("--no-smoke")


def test_a_deploy_that_waits_fails_under_stock_pyinfra(cluster):
    inventory, deploy = cluster.variant(slurm_partitions={"other": {}}), cluster.lab.directory / "deploy.py"
    deploy.write_text("from cluster_setup.deploy import provision\nprovision('slurm')\n")
    with slurm_job(cluster, "n3") as id:
        said = cluster.pyinfra(deploy, inventory, status=1).stderr
    assert f"Slurm job {id} of trainer" in said and "Traceback" not in said
    assert cluster.provision("--no-smoke").changes == []


def test_rollback_waits_too_but_a_harmless_change_does_not(cluster):
    both = cluster.variant(slurm_partitions={"main": {}, "other": {"default": True}})
    with slurm_job(cluster, "n3"):
        cluster.provision("--no-smoke", inventory=both)
    try:
        with slurm_job(cluster, "n3") as id:
            answer = cluster.command("rollback", both, "--json", status=1)
            forced = cluster.command("rollback", both, "--json", "--interrupt-jobs", "--dry-run")
        assert {each["id"] for each in forced.json["findings"]} == {"jobs-interrupted"}
        assert answer.changes == [] and f"Slurm job {id} of trainer" in answer.errors[0]["cause"]
    finally:
        cluster.command("rollback", both)
    assert cluster.provision("--no-smoke").changes == []


def test_a_share_is_not_taken_from_a_job(cluster):
    """A container cannot mount NFS, so the line is one that an earlier inventory might have left."""
    line = "198.18.0.11:/data /data nfs rw,noauto 0 0"
    cluster.sh("n2", f"printf '# BEGIN cluster-setup\\n{line}\\n# END cluster-setup\\n' >>/etc/fstab")
    with slurm_job(cluster, "n2"):
        assert cluster.provision("--no-smoke", status=1).blamed == [("jobs-running", ["n2"])]
        exports = "/etc/exports.d/cluster-setup.exports"
        with cluster.broken("n1", f"mkdir -p /etc/exports.d; touch {exports}", undo=f"rm {exports}"):
            assert cluster.provision("--no-smoke", "--limit", "n1", status=1).blamed == [("jobs-running", ["n2"])]
    assert cluster.provision("--no-smoke").changes == [("n2", "remove our lines from /etc/fstab")]


def test_a_node_is_not_removed_under_a_job_outside_slurm(cluster):
    with jobs.running(cluster, "--launcher mpirun --hosts n3 --per-node 1", *jobs.SLEEPERS["plain"], ranks=1):
        answer = cluster.command("remove", "n3", "-i", cluster.inventory, "--json", status=1)
        cluster.sh("n1", "scontrol update NodeName=n3 State=UNDRAIN")
    jobs.assert_soon_gone(cluster)
    assert (answer.blamed, answer.changes) == ([("node-busy", ["n3"])], [("n3", "drain it")])


def test_removing_an_idle_node_does_not_bring_a_change_that_waits(cluster):
    inventory = cluster.variant(slurm_partitions={"other": {}})
    with slurm_job(cluster, "n2"):
        answer = cluster.command("remove", "n3", "-i", inventory, "--json", status=1)
    assert answer.changes == [] and {error["id"] for error in answer.errors} == {"jobs-running"}
