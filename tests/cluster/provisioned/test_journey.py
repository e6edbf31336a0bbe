import sys

import pytest

from tests.support import journey
from tests.support.rig import ROOT


def test_the_first_run_ends_with_training(first_run):
    journey.assert_trained(first_run[1].json, 3)
    assert first_run[1].json["smoke"]["user"] == "trainer"


def test_an_environment_is_built_once(first_run):
    assert [change for change in first_run[1].changes if "environment" in change[1]] in (
        [
            ("n1", "build the conda environment train"),
            *((node, "copy the conda environment train from n1") for node in nodes),
        ]
        for nodes in (["n2", "n3"], ["n3", "n2"])
    )


def test_the_second_run_changes_and_restarts_nothing(cluster):
    journey.assert_second_run_is_idle(cluster)


def test_a_run_with_nothing_to_change_takes_two_round_trips(cluster):
    counting = """from gevent import monkey; monkey.patch_all()
import sys
from cluster_setup import cli
from cluster_setup.core.remote import Remote
send = Remote._send
Remote._send = lambda node, batch: print("trip to", node.name, file=sys.stderr) or send(node, batch)
cli.main()"""
    said = cluster.controller(sys.executable, "-c", counting, "provision", cluster.inventory, "--no-smoke").stderr
    assert [said.count(f"trip to {node}") for node in cluster.nodes] == [2, 2, 2]


def test_verify_passes_and_finds_its_inventory(cluster):
    answer = cluster.command("verify", "--json")
    assert "Using the inventory inventory.py" in answer.stderr
    assert answer.json["findings"] == []
    journey.assert_trained(answer.json, 3)


def test_verify_falls_back_on_the_inventory_last_provisioned(cluster):
    cluster.provision("--no-smoke")
    answer = cluster.controller("env", "--chdir=/", sys.executable, "-m", "cluster_setup", "verify", "--quick")
    assert f"Using the inventory {cluster.inventory}" in answer.stderr


def test_demo_uses_a_lab_that_is_running(cluster):
    answer = cluster.outside("demo", "--self-test", "--name", cluster.lab.site.name)
    assert "Using the lab that is running" in answer.stderr and answer.stdout.count("passed") >= 4
    assert "The self-test passed, on 3 containers of Debian 12" in answer.stderr
    other = cluster.outside("demo", "--release", "trixie", "--name", cluster.lab.site.name, status=1)
    assert "has 3 containers of Debian 12. First remove it" in other.stderr


def test_lab_enter_finds_files_where_the_user_came_from(cluster):
    enter = ("lab", "enter", "--name", cluster.lab.site.name, "--")
    run = (sys.executable, "-m", "cluster_setup", "run", "-i", "inventory.py", "--nodes", "1", "--per-node", "1")
    answer = cluster.outside(*enter, *run, "--send", "examples/deepspeed", "--", "ls", cwd=ROOT)
    assert "ds_config.json" in answer.stdout


def test_plain_ssh_works_between_any_two_nodes(cluster):
    journey.assert_plain_ssh(cluster)


def test_plain_mpirun_and_srun_work(cluster):
    journey.assert_plain_launchers(cluster)


@pytest.mark.slow
def test_torchrun_works_in_a_batch_job(cluster):
    journey.assert_torchrun_in_a_batch_job(cluster)


def test_conda_activates_over_ssh(cluster):
    said = cluster.sh("n1", "ssh n2 'conda activate train && command -v python'", "trainer")
    assert said == "/opt/miniconda3/envs/train/bin/python"


def test_env_sh_is_silent_in_strict_shells(cluster):
    for shell in ("dash", "bash"):
        script = ". /etc/cluster-setup/env.sh; echo $NCCL_SOCKET_IFNAME $GLOO_SOCKET_IFNAME"
        assert cluster.sh("n2", f"env -i {shell} -euc '{script}' 2>&1") == "=eth0 eth0"


def test_a_task_gets_its_own_nodes_interface_unless_the_job_chose_one(cluster):
    show = "srun -w n2 printenv GLOO_SOCKET_IFNAME"
    assert cluster.sh("n1", f"CLUSTER_SETUP_INTERFACE=ens3 GLOO_SOCKET_IFNAME=ens3 {show}", "trainer") == "eth0"
    assert cluster.sh("n1", f"GLOO_SOCKET_IFNAME=ib0 {show}", "trainer") == "ib0"


def test_no_name_is_left_on_loopback(cluster):
    for node in cluster.nodes:
        addresses = cluster.sh(node, "getent ahosts $(hostname) | cut -d ' ' -f 1 | sort -u")
        assert addresses == cluster.lab.address(node)


def test_the_cluster_survives_a_reboot(cluster):
    cluster.lab.reboot()
    journey.assert_trained(cluster.verify().json, 3, programs=["mpi"])


def test_the_example_of_a_users_deploy_changes_the_nodes_once(cluster):
    cluster.everywhere("rm -f /etc/motd.d/cluster")
    inventory = cluster.variant(conda_envs={}, vars={"scratch_dir": "/var/fast", "contact": "ops"})
    changes = cluster.converge(inventory, "--deploy", ROOT / "deploys/custom.py").changes
    steps = ("Create the scratch directory", "Write the login message")
    assert sorted(changes) == [(node, step) for node in cluster.nodes for step in steps]
    assert cluster.sh("n2", "stat -c '%a %U' /var/fast") == "1777 root"
    assert "/var/fast" in (message := cluster.sh("n2", "cat /etc/motd.d/cluster")) and "ask ops" in message
    cluster.converge()


@pytest.mark.slow
@pytest.mark.every_ci
def test_every_deploy_runs_under_stock_pyinfra(cluster):
    deploys = sorted((ROOT / "deploys").glob("*.py"))
    assert len(deploys) > 10
    for deploy in deploys:
        if deploy.stem not in ("all", "smoke"):
            cluster.pyinfra(deploy)
    cluster.sh("n2", "rm /etc/cluster-setup/hostfile")
    answer = cluster.pyinfra(ROOT / "deploys/all.py")
    assert answer.stderr.count("passed") == 4
    assert cluster.provision("--no-smoke").changes == []
