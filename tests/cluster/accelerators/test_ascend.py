"""Two A3 nodes of 16 devices, from no driver on. The tests are the chapters of one story."""

import json
from functools import partial

import pytest

from tests.support.devices import assert_trained_on_devices, in_strict_dash, replay, vendors_torch
from tests.support.jobs import run
from tests.support.rig import TORCH
from tests.support.samples import needs_samples, sample
from tests.support.stand_ins import STATE, ascend_installer, ascend_table

pytestmark = [pytest.mark.slow, needs_samples]

OLD = (
    "Ascend-cann-nnal_8.2.RC1_linux-x86_64.run",
    "Atlas-A3-cann-kernels_8.2.RC1_linux-x86_64.run",
    "Ascend-cann-toolkit_8.2.RC1_linux-aarch64.run",
    "Ascend-cann-toolkit_8.2.RC1_linux-x86_64.run",
    "Atlas-A3-hdk-npu-firmware_7.5.0.1.run",
    "Atlas-A3-hdk-npu-driver_24.1.rc3.7_linux-x86-64.run",
)
NEW = (
    "Atlas-A3-hdk-npu-driver_25.5.0_linux-x86-64.run",
    "Atlas-A3-hdk-npu-firmware_7.8.0.5.201.run",
    "Ascend-cann-toolkit_8.5.0_linux-x86_64.run",
    "Ascend-cann-A3-ops_8.5.0_linux-x86_64.run",
    "Ascend-cann-nnal_8.5.0_linux-x86_64.run",
)
A3 = "A3_24.1.rc3.7"
RANK = "/etc/cluster-setup/rank"
MPIRUN = "mpirun --hostfile /etc/cluster-setup/hostfile --bind-to none"


@pytest.fixture(scope="module")
def inventories(cluster, tmp_path_factory):
    replay(cluster, ascend_table(A3))
    cluster.everywhere(f"echo 16 >{STATE}/count")
    directory = tmp_path_factory.mktemp("ascend")
    files = {names: [ascend_installer(directory, name) for name in names] for names in (OLD, NEW)}

    def write(names, **settings):
        usual = {"accelerator": "ascend", "ascend_network": "198.51.100.0/24", "conda_envs": {}}
        return cluster.variant(accelerator_files=files.get(names, ()), **usual | settings)

    return write


def installed(cluster):
    return [log.split("\n") for log in cluster.everywhere(f"cat {STATE}/log")]


def test_nodes_that_should_have_devices_are_not_set_up_without_them(cluster, inventories):
    answer = cluster.provision(inventory=inventories(()), status=1)
    assert (answer.blamed, answer.changes) == ([("driver-missing", ["n1", "n2"])], [])


def test_all_is_installed_in_order_but_no_node_is_rebooted_unasked(cluster, inventories):
    assert ("n2", "install CANN 8.2.RC1") in cluster.provision("--dry-run", inventory=inventories(OLD)).changes
    cluster.everywhere("touch /run/same-boot")
    assert cluster.provision(inventory=inventories(OLD), status=1).blamed == [("reboot-required", ["n1", "n2"])]
    parts = ["driver 24.1.rc3.7", "firmware 7.5.0.1", "toolkit 8.2.RC1", "kernels 8.2.RC1", "nnal 8.2.RC1"]
    assert installed(cluster) == [parts] * 2
    assert cluster.everywhere("ls /run/same-boot; id -un 1000") == ["/run/same-boot\nadmin"] * 2


def test_with_leave_to_reboot_it_goes_on_and_then_has_nothing_to_do(cluster, inventories):
    assert ("n2", "reboot") in cluster.converge(inventories(OLD), "--reboot").changes
    cluster.everywhere("test ! -e /run/same-boot")
    assert [len(log) for log in installed(cluster)] == [5, 5]
    assert cluster.sh("n2", "cat /etc/cluster-setup/hostfile") == "n1 slots=16\nn2 slots=16"
    findings = cluster.verify(inventory=inventories(OLD)).json["findings"]
    assert [(each["id"], each["nodes"]) for each in findings] == [("accelerator-unproven", ["n1", "n2"])]


def test_the_rank_table_is_what_the_devices_report(cluster):
    one, other = cluster.everywhere("cat /etc/cluster-setup/rank_table.json")
    servers = [
        {
            "server_id": f"n{node}",
            "host_ip": f"198.18.0.1{node}",
            "device": [
                {
                    "device_id": str(id),
                    "super_device_id": str(1000 * node + id),
                    "device_ip": f"198.51.100.{16 * node - 14 + id}",
                    "rank_id": str(16 * node - 16 + id),
                }
                for id in range(16)
            ],
        }
        for node in (1, 2)
    ]
    pods = [{"super_pod_id": "7", "server_list": [{"server_id": "n1"}, {"server_id": "n2"}]}]
    head = {"status": "completed", "version": "1.2", "server_count": "2"}
    assert json.loads(one) == json.loads(other) == head | {"server_list": servers, "super_pod_list": pods}
    assert cluster.sh("n2", "grep ^address_15= /etc/hccn.conf") == "address_15=198.51.100.33"


def test_the_vendors_environment_is_silent_and_safe(cluster):
    said = in_strict_dash(
        cluster, "n2", "echo $LD_LIBRARY_PATH $ATB_HOME_PATH $HCCL_CONNECT_TIMEOUT $HCCL_SOCKET_IFNAME"
    )
    paths, *others = said.replace("/usr/local/Ascend/", "").split()
    assert sorted(paths.split(":")) == ["ascend-toolkit/8.2.RC1/lib64", "driver/lib64/common", "driver/lib64/driver"]
    assert others == ["nnal/atb/latest", "600", "=eth0"]


def test_slurm_hands_out_the_devices(cluster):
    sh = partial(cluster.sh, "n1", user="trainer")
    show = "sh -c 'test -w /dev/davinci0 && echo $ASCEND_RT_VISIBLE_DEVICES'"
    first = sh("sbatch --parsable -w n2 --gres=npu:3 -o /dev/null --wrap 'sleep 60'; sleep 3")
    try:
        assert sh(f"srun -w n2 --gres=npu:2 {show}") == "3,4"
        assert "busy" in sh("srun -w n2 --immediate=2 --gres=npu:14 true 2>&1", status=1)
        assert sh(f"srun -w n1 {show}") == "-1"
        assert "has no device" in sh(f"srun -w n1 -n 2 --gres=npu:1 {RANK} true 2>&1", status=1)
    finally:
        sh(f"scancel {first}; while squeue -h | grep -q .; do sleep 1; done")


@pytest.mark.parametrize("launcher", [f"{MPIRUN} -np 32", "srun -N 2 -n 32 --overcommit --gres=npu:16"])
def test_a_job_on_all_devices_starts_by_the_table(cluster, launcher):
    show = "sh -c 'echo $RANK_ID $(uname -n) $ASCEND_DEVICE_ID $RANK_SIZE $RANK_TABLE_FILE $CM_CHIEF_IP'"
    said = cluster.sh("n1", f"{launcher} {RANK} {show} | sort -n", "trainer").splitlines()
    assert said == [f"{n} n{n // 16 + 1} {n % 16} 32 /etc/cluster-setup/rank_table.json" for n in range(32)]


def test_run_starts_it_so_too(cluster, inventories):
    said = run(cluster, "", "sh", "-c", "echo $RANK_ID $ASCEND_DEVICE_ID $RANK_SIZE", inventory=inventories(OLD)).stdout
    assert sorted(said.splitlines()) == sorted(f"{n} {n % 16} 32" for n in range(32))


def test_any_other_job_starts_without_one(cluster, inventories):
    show = "sh -c 'echo $CM_WORKER_IP $CM_CHIEF_IP $CM_CHIEF_PORT $CM_CHIEF_DEVICE $CM_WORKER_SIZE $RANK_SIZE$RANK_ID'"
    for size, settings in ((2, {}), (32, {"ascend_start": "chief"})):
        cluster.provision("--only", "accelerator", "--no-smoke", inventory=inventories(OLD, **settings))
        said = cluster.sh("n1", f"{MPIRUN} --map-by node -np {size} {RANK} {show} | sort -u", "trainer").splitlines()
        assert said == [f"198.18.0.1{node} 198.18.0.11 29501 0 {size}" for node in (1, 2)]
    cluster.provision("--only", "accelerator", "--no-smoke", inventory=inventories(OLD))


def test_nothing_is_changed_under_a_process_that_holds_a_device(cluster, inventories):
    hold = "systemd-run --unit holder sh -c 'exec sleep 600 </dev/davinci3'"
    with cluster.broken("n2", hold, "systemctl stop holder"):
        for names, settings in ((NEW, {}), (OLD, {"ascend_network": "203.0.113.0/24"})):
            answer = cluster.provision(inventory=inventories(names, **settings), status=1)
            assert answer.changes == [] and "sleep (PID" in answer.errors[0]["evidence"]
            assert {(id, *nodes) for id, nodes in answer.blamed} == {("device-busy", "n2")}
        jobs = cluster.command("smoke", inventories(OLD), "--json").json["smoke"]["jobs"]
        assert {(job["status"], *job["nodes"]) for job in jobs} == {("passed", "n1"), ("skipped", "n2")}


def test_an_installers_refusal_is_shown(cluster, inventories):
    cluster.everywhere(f"echo 'the chip is busy' >{STATE}/refuse")
    errors = cluster.provision(inventory=inventories(NEW), status=1).errors
    cluster.everywhere(f"rm {STATE}/refuse")
    assert errors[0]["id"] == "installer-failed" and "the chip is busy" in errors[0]["evidence"]


def test_an_upgrade_begins_with_the_firmware_and_reaches_the_new_layout(cluster, inventories):
    cluster.converge(inventories(NEW), "--reboot")
    parts = ["firmware 7.8.0.5.201", "driver 25.5.0", "toolkit 8.5.0", "ops 8.5.0", "nnal 8.5.0"]
    assert [log[5:] for log in installed(cluster)] == [parts] * 2
    assert in_strict_dash(cluster, "n2", "echo $ASCEND_HOME_PATH") == "/usr/local/Ascend/cann-8.5.0"


@pytest.mark.parametrize(
    ("fault", "id", "says", "by_hand"),
    [
        ("sed -i s/8.5.0/8.4.0/ /usr/local/Ascend/cann/*/ascend_ops_install.info", "version-skew", "8.4.0 here", ""),
        ("gpasswd -d trainer HwHiAiUser", "device-access", "group HwHiAiUser", ""),
        ("sed -i '4i export LD_LIBRARY_PATH=/opt/lib' ~trainer/.bashrc", "vendor-env-missing", ".bashrc:4", ""),
        ("sed -i 's/^address_0=.*/address_0=192.0.2.99/' /etc/hccn.conf", "rank-table-wrong", "NPU 0", ""),
        (f"echo 1 >{STATE}/tls.9", "device-tls-differs", "NPU 9", ""),
        (f"touch {STATE}/down.5", "device-link-down", "NPU 5 is down", f"rm {STATE}/down.5"),
        (
            f"sed -i '7s/OK   /Alarm/' {STATE}/table",
            "device-unhealthy",
            "Alarm",
            f"sed -i 's/Alarm/OK   /' {STATE}/table",
        ),
        (f"sed -i.good '52,$d' {STATE}/table", "device-count", "15 devices", f"mv {STATE}/table.good {STATE}/table"),
    ],
    ids=lambda value: value if value.replace("-", "").isalpha() else "",
)
def test_a_fault_is_blamed_on_its_node_and_mended(cluster, inventories, fault, id, says, by_hand):
    inventory = inventories(NEW)
    cluster.sh("n2", fault)
    answer = cluster.verify("--quick", inventory=inventory, status=1)
    cluster.sh("n2", by_hand or ":")
    for error in answer.errors:
        cluster.follow(error["fix"])
    assert answer.blamed == [(id, ["n2"])]
    assert says in answer.errors[0]["cause"] + answer.errors[0]["evidence"]
    assert cluster.verify("--quick", inventory=inventory).errors == []


def test_an_error_of_the_tool_is_not_taken_for_no_devices(cluster, inventories):
    replay(cluster, sample("ascend/npu-smi-error_device-used.txt"), nodes=["n2"])
    answer = cluster.provision(inventory=inventories((), accelerator="auto"), status=1)
    replay(cluster, ascend_table(A3), nodes=["n2"])
    assert (answer.blamed, answer.changes) == ([("device-query-failed", ["n2"])], [])
    assert "-8020" in answer.errors[0]["evidence"]


def test_the_smoke_job_trains_on_each_device_and_never_on_the_cpu_instead(cluster, inventories):
    replay(cluster, ascend_table("910B4_23.0.7", chips=2))
    two = partial(inventories, (), accelerator="auto", accelerator_count=2)
    answer = cluster.provision(inventory=two(conda_envs=TORCH), status=1)
    assert {error["id"] for error in answer.errors} == {"smoke-failed"}
    assert "needs npu device" in answer.errors[0]["evidence"]
    assert json.loads(cluster.sh("n1", "cat /etc/cluster-setup/rank_table.json"))["version"] == "1.0"
    envs = vendors_torch("npu", "hccl", "ASCEND_RT_VISIBLE_DEVICES", "davinci[01]")
    assert_trained_on_devices(cluster.provision(inventory=two(conda_envs=envs)).json, "hccl", 4)
