"""One NVIDIA GPU on each node. Its driver is stand-in packages in a real apt repository."""

import shutil
import subprocess

import pytest

from cluster_setup.lab.host import require_tools
from tests.support.devices import assert_trained_on_devices, replay, vendors_torch
from tests.support.samples import needs_samples, sample
from tests.support.stand_ins import STATE, library

pytestmark = [pytest.mark.slow, needs_samples]

QUERY = "nvidia/nvidia-smi-query_H200_590.48.01.csv"
_TOOL = f"""#!/bin/sh
[ -e /dev/nvidia0 ] || mknod -m 666 /dev/nvidia0 c 1 3
[ "$1" != --persistence-mode=1 ] || exec touch {STATE}/persistent
cat {STATE}/table; exit $(cat {STATE}/status)"""
_UNIT = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"


def package(repository, name, version, files):
    root, base = repository / "root", name.rpartition("-")[0]
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nProvides: {base}\nConflicts: {base}\n"
    for path, text in (files | {"DEBIAN/control": control + "Maintainer: none\nDescription: a stand-in\n"}).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        library(root / path) if text is None else (root / path).write_text(text)
        (root / path).chmod(0o755)
    subprocess.run(["dpkg-deb", "--build", root, repository], check=True, capture_output=True)
    shutil.rmtree(root)


def publish(cluster, version, *parts):
    require_tools({"dpkg-scanpackages": "dpkg-dev"})
    repository, branch = cluster.lab.directory / "share/nvidia", version[:3]
    contents = {
        "utils": {
            "usr/bin/nvidia-smi": _TOOL,
            "usr/lib/libcuda.so.1": None,
            f"usr/lib/libnvidia-ml.so.{version}": None,
        },
        "fabricmanager": {
            "usr/bin/nv-fabricmanager": f"#!/bin/sh\necho Fabric Manager version is : {version}\n",
            "lib/systemd/system/nvidia-fabricmanager.service": _UNIT,
        },
    }
    for part in parts or contents:
        package(repository, f"nvidia-{part}-{branch}", version, contents[part])
    for flavour, licence in (("closed", "NVIDIA"), ("open", "Dual MIT/GPL")):
        modinfo = {"usr/local/sbin/modinfo": f"#!/bin/sh\necho {licence}\n"}
        package(repository, f"linux-modules-nvidia-{branch}-{flavour}", version, modinfo)
    subprocess.run("dpkg-scanpackages -m . >Packages", shell=True, cwd=repository, check=True, capture_output=True)


def inventory(cluster, branch, conda_envs=(), more=()):
    return cluster.variant(
        accelerator="nvidia",
        nvidia_packages=[f"nvidia-utils-{branch}", f"nvidia-fabricmanager-{branch}", *more],
        repositories={"nvidia": {"url": "file:///srv/share/nvidia", "trusted": True}},
        conda_envs=dict(conda_envs),
    )


def test_the_driver_is_installed_and_its_services_run(cluster):
    replay(cluster, sample(QUERY))
    publish(cluster, "570.124.06")
    cluster.converge(inventory(cluster, 570))
    cluster.everywhere(f"test -e {STATE}/persistent && systemctl is-active nvidia-fabricmanager")
    show = "printenv CUDA_VISIBLE_DEVICES"
    assert cluster.sh("n1", f"srun -N 2 --gres=gpu:1 {show}", "trainer").split() == ["0", "0"]


def test_the_smoke_job_trains_on_them(cluster):
    envs = vendors_torch("cuda", "nccl", "CUDA_VISIBLE_DEVICES", "nvidia[0-9]")
    assert_trained_on_devices(cluster.provision(inventory=inventory(cluster, 570, envs)).json, "nccl", 2)


def test_an_upgrade_of_the_system_leaves_the_driver_alone(cluster):
    publish(cluster, "570.133.20", "utils")
    only = "-o Dir::Etc::SourceList=/dev/null -o APT::Get::List-Cleanup=0"
    said = cluster.sh("n2", f"apt-get -qq {only} update; apt-get --simulate upgrade")
    assert "kept back:\n  nvidia-utils-570" in said and "Inst nvidia" not in said


def test_a_fabric_manager_of_another_version_is_named(cluster):
    cluster.sh("n2", "apt-get install -y --allow-change-held-packages nvidia-utils-570")
    errors = cluster.verify("--quick", inventory=inventory(cluster, 570), status=1).errors
    assert [error["nodes"] for error in errors] == [["n2"]]
    assert errors[0]["cause"] == "Fabric Manager is version 570.124.06, but the NVIDIA driver is 570.133.20"


def test_another_branch_replaces_the_held_one(cluster):
    publish(cluster, "580.65.06")
    cluster.converge(inventory(cluster, 580))
    assert cluster.everywhere("apt-mark showhold | grep 580") == ["nvidia-fabricmanager-580\nnvidia-utils-580"] * 2
    assert cluster.verify("--quick", inventory=inventory(cluster, 580)).json["findings"] == []


@pytest.mark.parametrize(
    ("capture", "status", "id", "provisions"),
    [
        ("mismatch", 18, "nvidia-driver-mismatch", "reboot-required"),
        ("no-driver", 9, "nvidia-driver-unloaded", "nvidia-driver-unloaded"),
    ],
)
def test_the_two_driver_errors_are_told_apart(cluster, capture, status, id, provisions):
    replay(cluster, sample(f"nvidia/nvidia-smi-error_{capture}.txt"), status, ["n2"])
    try:
        answer = cluster.verify("--quick", inventory=inventory(cluster, 580), status=1)
        assert answer.blamed == [(id, ["n2"])] and "library: 580.65.06" in answer.errors[0]["evidence"]
        answer = cluster.provision("--no-smoke", inventory=inventory(cluster, 580), status=1)
        assert answer.blamed == [(provisions, ["n2"])]
        assert answer.changes == [("n1", "update /etc/cluster-setup/cluster.json")]  # It tells users of the trouble.
    finally:
        replay(cluster, sample(QUERY))


def test_slurm_accepts_the_flag_and_sets_only_cudas_variable(cluster):
    said = cluster.sh("n1", "srun --gres=gpu:1 env", "trainer")
    assert "CUDA_VISIBLE_DEVICES=0" in said and "ROCR_VISIBLE" not in said and "GPU_DEVICE_ORDINAL" not in said


def test_a_node_with_mig_is_refused_untouched(cluster):
    replay(cluster, "index, name, mig.mode.current\n0, NVIDIA H200, Enabled\n", nodes=["n2"])
    try:
        answer = cluster.provision("--no-smoke", inventory=inventory(cluster, 580), status=1)
        assert (answer.blamed, answer.changes) == ([("nvidia-mig", ["n2"])], [])
        assert cluster.verify("--quick", inventory=inventory(cluster, 580), status=1).blamed == answer.blamed
    finally:
        replay(cluster, sample(QUERY))


def test_the_open_modules_replace_the_closed_ones_that_refuse_the_gpu(cluster):
    def naming(flavour):
        return inventory(cluster, 580, more=[f"linux-modules-nvidia-580-{flavour}"])

    cluster.provision("--no-smoke", inventory=naming("closed"))
    refusal = "NVRM: installed in this system requires use of the NVIDIA open kernel modules."
    cluster.sh(
        "n2",
        f"""set -e; mount -t tmpfs none /proc/driver; mkdir /proc/driver/nvidia
        echo 'NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  today' >/proc/driver/nvidia/version
        printf '#!/bin/sh\\necho {refusal}\\n' >/usr/local/bin/dmesg; chmod +x /usr/local/bin/dmesg""",
    )
    replay(cluster, "No devices were found\n", 6, ["n2"])
    try:
        answer = cluster.provision("--no-smoke", inventory=naming("closed"), status=1)
        assert (answer.blamed, answer.changes) == ([("nvidia-modules-closed", ["n2"])], [])
        assert cluster.provision("--no-smoke", inventory=naming("open"), status=1).blamed == [
            ("reboot-required", ["n2"])
        ]
        assert cluster.sh("n2", "modinfo") == "Dual MIT/GPL"
    finally:
        cluster.sh("n2", "umount /proc/driver; rm /usr/local/bin/dmesg")
        replay(cluster, sample(QUERY))
    cluster.provision("--no-smoke", inventory=naming("open"))
    assert cluster.verify("--quick", inventory=naming("open")).json["findings"] == []
