"""A node's collector, in a mount namespace with small disks, and with captures in place of the vendors' tools."""

import re
import subprocess
from dataclasses import replace

import pytest

from cluster_setup.core.shell import sh, words
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.device import Device
from cluster_setup.features.accelerators.vendors import ACCELERATORS
from cluster_setup.features.monitoring.exporters import collector_script
from cluster_setup.features.slurm import health
from tests.support.local_node import needs_root, program
from tests.support.samples import sample
from tests.support.surveys import survey

pytestmark = needs_root
VENDORS = {each.name: each for each in ACCELERATORS}
GPUS = """index, utilization.gpu [%], memory.used [MiB], memory.total [MiB], temperature.gpu, power.draw [W], ecc
0, 97 %, 20000 MiB, 80000 MiB, 61, 350.25 W, 0
1, [N/A], 0 MiB, 80000 MiB, 30, [N/A], [N/A]
2, 0 %, 0 MiB, 80000 MiB, 30, 70.00 W, 3
3, [GPU requires reset], 0 MiB, 80000 MiB, 30, 70.00 W, 0
"""


def context(**unusual):
    found = survey(monitoring=True, users=["nobody"], unusual={"n2": unusual})
    return NodeContext.of(found, "n2")


@pytest.fixture
def collect(programs, tmp_path):
    """Runs the collector's functions after `setup`. Returns the metrics, which Prometheus's own parser has accepted."""

    def run(functions, setup="", **unusual):
        script = collector_script(context(**unusual)).partition("umask 022")[0]
        text = f"{script}\nPATH={tmp_path}:$PATH CHECKS={tmp_path}/checks\n{setup}\n{functions}"
        done = subprocess.run(["unshare", "--mount", "bash", "-c", text], capture_output=True, text=True)
        parsed = subprocess.run([programs / "promtool", "check", "metrics"], input=done.stdout, text=True)
        assert done.stderr == "" and parsed.returncode in (0, 3)  # 3 is for style, such as help texts.
        return {name: float(value) for name, value in re.findall(r"(?m)^cluster_(.*) (\S+)$", done.stdout)}

    return run


def readings(collect, tmp_path, vendor, output, count):
    (tmp_path / "output").write_text(output)
    program(tmp_path / VENDORS[vendor].tool, f"cat {tmp_path}/output")
    devices = tuple(Device(number, f"/dev/card{count - number}") for number in range(count))
    found = collect("devices", stack=replace(Stack(VENDORS[vendor], True), devices=devices))
    labels = [f'{{vendor="{vendor}",device="{number}",gres_index="{count - 1 - number}"}}' for number in range(count)]
    names = ("use_ratio", "memory_ratio", "celsius", "watts", "errors")
    return [[found.get(f"device_{name}{each}") for name in names] for each in labels]


def test_gpus(collect, tmp_path):
    assert readings(collect, tmp_path, "nvidia", GPUS, 4) == [
        [0.97, 0.25, 61, 350.25, 0],
        [None, 0, 30, None, 0],
        [0, 0, 30, 70, 3],
        [None, 0, 30, 70, 1],
    ]


def test_nvidia_smi_knows_the_fields_that_are_asked_for():
    known = {name.partition(" [")[0] for name in sample("nvidia/nvidia-smi-query_H200_590.48.01.csv").split(", ")}
    assert set(re.search(r"--query-gpu=(\S+)", VENDORS["nvidia"].readings)[1].split(",")) <= known


@pytest.mark.parametrize(
    ("vendor", "capture", "count", "second"),
    [
        ("dcu", "hygon/hy-smi_dcu-header.txt", 4, [0, 0, 48, 120, None]),
        ("dcu", "hygon/rocm-smi_hcu-header.txt", 8, [0, 0.85, 63, 108, None]),
        ("ascend", "ascend/npu-smi-info_910B4_23.0.7.txt", 8, [0.08, 29578 / 32768, 40, 110.8, 0]),
        ("ascend", "ascend/npu-smi-info_310P3_25.3.rc1.txt", 8, [0, 35270 / 43693, 84, None, 0]),
        ("ascend", "ascend/npu-smi-info_910-warning_24.1.RC2.txt", 8, [0, 0, 36, 71.2, 0]),
    ],
)
def test_the_captures(collect, tmp_path, vendor, capture, count, second):
    found = readings(collect, tmp_path, vendor, sample(capture), count)
    assert found[1] == pytest.approx(second, abs=1e-5) and all(temperature for _, _, temperature, _, _ in found)


def test_an_npu_in_alarm_has_an_error(collect, tmp_path):
    table = sample("ascend/npu-smi-info_A3_24.1.rc3.7.txt").replace("| OK   ", "| Alarm", 1)
    assert [errors for *_, errors in readings(collect, tmp_path, "ascend", table, 4)] == [1, 0, 0, 0]


@pytest.mark.parametrize("name", ["data", '数据 "a\\b" $(id)'])
def test_a_disk_is_scanned_for_its_users_once_it_fills(collect, name):
    disk = words(f"/mnt/{name}")
    setup = sh("mount -t tmpfs none /mnt; mkdir {disk}; mount -t tmpfs -o size=10m none {disk}", disk=disk)
    setup += '; eval "all_$(declare -f sizes)"; sizes() { all_sizes | grep -F /mnt/; }'  # Not this machine's disks.
    fill = f"head -c 6M /dev/zero >{disk}/a; head -c 1M /dev/zero >{disk}/b; chown nobody {disk}/a"
    label = 'path="/mnt/{}"'.format(name.replace("\\", "\\\\").replace('"', '\\"'))
    assert collect("disk_users", setup) == {}
    found = collect(f"disk_users; {fill}; disks; disk_users", setup)
    assert (found[f"disk_used_bytes{{{label}}}"], found[f"disk_free_bytes{{{label}}}"]) == (7 << 20, 3 << 20)
    assert [found[f'disk_user_bytes{{{label},user="{user}"}}'] for user in ("nobody", "root")] == [6 << 20, 1 << 20]


def test_every_check_is_made_though_an_earlier_one_fails(collect, tmp_path):
    (tmp_path / "checks").write_text(health.program(context()))
    (tmp_path / "checks").chmod(0o755)
    found = collect("checks", "mount -t tmpfs none /run; mount -t tmpfs -o mode=755 none /dev/shm")
    failed = [name for name, value in found.items() if value]
    assert found['check_failed{kind="node",check="known",subject="the user directory",cause=""}'] == 0
    assert any('subject="/dev/shm",cause="nobody cannot write to /dev/shm' in name for name in failed)
    assert any('kind="share",server="n1",check="mounted",subject="/srv/share"' in name for name in failed)


def test_daemons(collect, tmp_path):
    program(tmp_path / "systemctl", "printf '%s\\n' failed active; exit 3")
    assert collect("daemons") == {'daemon_up{unit="munge"}': 0, 'daemon_up{unit="slurmd"}': 1}
