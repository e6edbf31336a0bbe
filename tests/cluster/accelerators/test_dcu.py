"""Hygon DCUs on n2, behind a head that has none and does not compute."""

import pytest

from tests.support.devices import assert_trained_on_devices, in_strict_dash, replay, vendors_torch
from tests.support.jobs import SLEEPERS, assert_soon_gone, run, running
from tests.support.samples import needs_samples, sample
from tests.support.stand_ins import STATE, dtk

pytestmark = [pytest.mark.slow, needs_samples]

_SHOW = ["sh", "-c", "echo $LOCAL_RANK $HIP_VISIBLE_DEVICES"]
_DRIVER = f"""mkdir -p /opt/hyhal/bin /dev/dri; groupadd -f -r render
    printf '#!/bin/sh\\n[ $# = 0 ] && cat {STATE}/table || echo Driver Version: 6.2.26-V1.5\\n' >/opt/hyhal/bin/hy-smi
    chmod +x /opt/hyhal/bin/hy-smi
    for file in kfd mkfd; do mknod -m 660 /dev/$file c 1 3; chgrp video /dev/$file; done
    for n in 128 129 130 131; do mknod -m 660 /dev/dri/renderD$n c 1 3; chgrp render /dev/dri/renderD$n; done"""


@pytest.fixture(scope="module")
def inventory(cluster, tmp_path_factory):
    replay(cluster, sample("hygon/hy-smi_dcu-header.txt"), nodes=["n2"])
    cluster.sh("n2", _DRIVER)
    directory = tmp_path_factory.mktemp("dtk")
    files = {version: dtk(directory, version) for version in ("25.04.1", "26.04")}

    def write(version, conda_envs=()):
        return cluster.variant(accelerator_files=files[version], head_computes=False, conda_envs=dict(conda_envs))

    return write


@pytest.mark.every_ci
def test_they_are_found_and_get_their_toolkit(cluster, inventory):
    assert cluster.converge(inventory("25.04.1")).json["findings"] == []
    assert cluster.everywhere("readlink /opt/dtk; cat /etc/cluster-setup/hostfile") == [
        "n2 slots=4",
        "/opt/dtk-25.04.1\nn2 slots=4",
    ]
    said = in_strict_dash(
        cluster, "n2", "echo $ROCM_PATH $LD_LIBRARY_PATH $HIP_VISIBLE_DEVICES $HSA_FORCE_FINE_GRAIN_PCIE"
    )
    assert said == "/opt/dtk /opt/dtk-25.04.1/lib 0,1,2,3 1"


def test_a_job_gets_its_devices_and_their_groups_although_the_head_lacks_both(cluster):
    show = "sh -c 'test -w /dev/dri/renderD128 && . /etc/cluster-setup/env.sh && echo $HIP_VISIBLE_DEVICES'"
    assert cluster.sh("n1", f"srun --gres=dcu:2 {show}", "trainer") == "0,1"


def test_a_step_that_can_open_only_some_devices_is_told_of_those(cluster):
    with cluster.broken("n2", "chmod 600 /dev/dri/renderD12[89]", "chmod 660 /dev/dri/*"):
        assert cluster.sh("n1", "srun --gres=dcu:4 printenv HIP_VISIBLE_DEVICES", "trainer") == "0,1"


def test_the_smoke_job_trains_on_each(cluster, inventory):
    envs = vendors_torch("cuda", "nccl", "HIP_VISIBLE_DEVICES", "dri/renderD*")
    assert_trained_on_devices(cluster.provision(inventory=inventory("25.04.1", envs)).json, "nccl", 4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [f"{rank} 0,1,2,3" for rank in range(4)]),
        ("--gres dcu:2", ["0 0,1", "1 0,1"]),
        ("--launcher sbatch --per-node 3 --own-device", ["0 0", "1 1", "2 2"]),
        ("--devices 3,1 --own-device", ["0 3", "1 1"]),
        ("--launcher mpirun --cpu --hosts n2 --per-node 1", ["0 -1"]),
        ("--launcher tensorflow --per-node 2", ["0 0", "1 1"]),
    ],
)
def test_run_gives_each_rank_a_device(cluster, inventory, options, expected):
    assert sorted(run(cluster, options, *_SHOW, inventory=inventory("25.04.1")).stdout.splitlines()) == expected


def test_two_jobs_outside_slurm_get_different_devices(cluster, inventory):
    given = {"inventory": inventory("25.04.1")}
    with running(cluster, "--launcher mpirun --per-node 2", *SLEEPERS["plain"], **given):
        assert sorted(run(cluster, "--launcher mpirun --per-node 2", *_SHOW, **given).stdout.splitlines()) == [
            "0 2,3",
            "1 2,3",
        ]
        assert (
            "other jobs have 2 of the node's 4" in run(cluster, "--launcher mpirun", "true", status=1, **given).stderr
        )
    assert_soon_gone(cluster)


def test_a_rank_is_bound_to_the_processors_beside_its_device(cluster, inventory):
    """The stand-in devices have no place in /sys, so they are given one."""
    place = """cd /run; mkdir -p near0 near1; echo 0 >near0/local_cpulist; echo 1 >near1/local_cpulist
        sed -i.real 's#^sysfs=.*#sysfs=(/run/near0 /run/near0 /run/near1 /run/near1)#' /etc/cluster-setup/device.sh"""
    show = ["sh", "-c", "echo $RANK $(grep Cpus_allowed_list /proc/self/status)"]
    with cluster.broken("n2", place, "mv /etc/cluster-setup/device.sh{.real,}"):
        said = run(cluster, "--devices 2,1 --numa", *show, inventory=inventory("25.04.1")).stdout
    assert sorted(said.splitlines()) == ["0 Cpus_allowed_list: 1", "1 Cpus_allowed_list: 0"]


def test_a_lost_link_is_drift(cluster, inventory):
    cluster.sh("n2", "rm /opt/dtk")
    (error,) = cluster.verify("--quick", inventory=inventory("25.04.1"), status=1).errors
    assert error["nodes"] == ["n2"] and cluster.follow(error["fix"])
    assert cluster.verify("--quick", inventory=inventory("25.04.1")).json["findings"] == []


@pytest.mark.every_ci
def test_an_upgrade_keeps_the_old_release_and_warns_of_the_driver(cluster, inventory):
    (warning,) = cluster.converge(inventory("26.04")).json["findings"]
    assert (warning["id"], warning["nodes"]) == ("dcu-driver-old", ["n2"])
    assert cluster.sh("n2", "readlink /opt/dtk; ls /opt/dtk-25.04.1/env.sh").split()[0] == "/opt/dtk-26.04"


@pytest.mark.every_ci
def test_a_file_with_another_checksum_is_not_unpacked(cluster, tmp_path):
    file = {"source": dtk(tmp_path, "26.10"), "sha256": "0" * 64}
    inventory = cluster.variant(accelerator_files=[file], head_computes=False, conda_envs={})
    assert cluster.provision("--no-smoke", inventory=inventory, status=1).blamed == [("checksum-mismatch", ["n2"])]
    assert cluster.sh("n2", "readlink /opt/dtk") == "/opt/dtk-26.04"
