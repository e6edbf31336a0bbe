"""The smoke job cannot pass by accident."""

import pytest


@pytest.mark.slow
def test_it_fails_when_each_rank_is_alone(cluster):
    inventory = cluster.variant(conda_envs={}, slurm_extra=["MpiDefault=none"])
    # Open MPI would notice that Slurm started it without PMI. Hidden from it, each rank is 0 of 1 and exits with 0.
    hide = "echo 'echo unset SLURM_JOBID; echo unset SLURM_STEP_ID; echo unset SLURM_NODELIST' >>{}"
    try:
        cluster.provision("--no-smoke", inventory=inventory)
        cluster.everywhere(hide.format("/etc/cluster-setup/slurm-task-prolog"))
        answer = cluster.command("smoke", inventory, "--json", status=1)
    finally:
        cluster.converge()
    assert [(job["launcher"], job["status"]) for job in answer.json["smoke"]["jobs"]] == [
        ("mpirun", "passed"),
        ("srun", "failed"),
    ]
    assert answer.errors[0]["evidence"] == "n1: rank 0 of 1, n2: rank 0 of 1, n3: rank 0 of 1"


def test_it_shows_the_first_failing_ranks_own_error(cluster):
    file = "/opt/miniconda3/envs/train/lib/python3.11/site-packages/torch/__init__.py"
    with cluster.broken(
        "n3", f"mv {file} /root; echo 'raise OSError(\"bad disk\")' >{file}", undo=f"mv /root/__init__.py {file}"
    ):
        answer = cluster.provision(status=1)
    assert not answer.json["smoke"]["ok"]
    assert {tuple(error["nodes"]) for error in answer.errors} == {("n3",)}
    assert all(error["evidence"].endswith("OSError: bad disk") for error in answer.errors)
    left = "pgrep -u trainer -f 'train_[t]orch'; ls --ignore=last-good /var/lib/cluster-setup"
    assert cluster.everywhere(left) == ["backups"] * 3


@pytest.mark.slow
def test_it_keeps_off_a_busy_node_and_says_so(cluster):
    cluster.sh(
        "n1", "sbatch -w n3 -o /dev/null --wrap 'sleep 600'; until squeue -h -t R | grep .; do sleep 1; done", "trainer"
    )
    try:
        jobs = cluster.command("smoke", cluster.without_envs, "--json").json["smoke"]["jobs"]
    finally:
        cluster.sh("n1", "scancel -u trainer; while squeue -h | grep .; do sleep 1; done")
    assert [(job["status"], job["nodes"]) for job in jobs] == [("passed", ["n1", "n2"])] * 2 + [("skipped", ["n3"])] * 2


def test_it_notices_a_share_that_is_not_shared(cluster):
    with cluster.broken("n2", "mount -t tmpfs tmpfs /srv/share", undo="umount /srv/share"):
        assert cluster.command("smoke", cluster.without_envs, "--json", status=1).blamed == [
            ("share-not-shared", ["n2"])
        ]
