"""Faults for which no check has a special case, each beside changes that are harmless."""

import json

import pytest

from cluster_setup.features.causes.record import DIRECTORY
from tests.support.faults import Fault, run_course
from tests.support.tiers import slow_except

SECRET = "s3cr3t-0123"
HARMLESS = f"echo hello >/etc/motd.local; echo 'export API_TOKEN={SECRET}' >>~trainer/.profile"
UNDO = "rm /etc/motd.local; sed -i /API_TOKEN/d ~trainer/.profile"
BYTECODE = "/opt/miniconda3/envs/train/lib/python3.11/json/__pycache__/decoder.cpython-311.pyc"
FAULTS = {
    "a-variable": Fault(
        "echo OMPI_MCA_pml=nonsense >>/etc/environment", r"because /etc/environment differs at line \d", flags=()
    ),
    "a-users-variable": Fault(
        f"sed -i '1i export OMPI_MCA_btl=self # {SECRET}' ~trainer/.bashrc",
        rf"\A(?!.*{SECRET}).*because /home/trainer/.bashrc differs at line 1\b",
        flags=(),
        tidy="sed -i /OMPI_MCA_btl/d ~trainer/.bashrc",
    ),
    "our-line-beside-a-harmless-one": Fault(
        "sed -i -e 's/^198.18.0.13/198.18.0.14/' -e '$a 198.18.0.99 printer' /etc/hosts",
        r"\A(?!.*printer).*n3 resolves to 198.18.0.14",
        tidy="sed -i /printer/d /etc/hosts",
    ),
    "a-plugins-mode": Fault(
        "chmod 700 /usr/lib/*/openmpi/lib/openmpi3", r"because \S+/openmpi3 has mode 700", flags=()
    ),
    "a-preload": Fault(
        "echo 'void abort(void); int MPI_Init() { abort(); }' | gcc -shared -fPIC -x c -o /opt/hook.so -;"
        " echo /opt/hook.so >/etc/ld.so.preload",
        r"because /(etc/ld.so.preload|opt/hook.so) ",
        flags=(),
        tidy="rm -f /etc/ld.so.preload* /opt/hook.so*",
    ),
    "a-packages-program": Fault("rm /usr/bin/orted", "/usr/bin/orted is missing or altered", flags=()),
    "cut-off-bytecode": Fault(
        f"truncate -s 4096 {BYTECODE}",
        r"because \S+\.pyc has other content",
        flags=(),
        with_envs=True,
    ),
}


@pytest.fixture
def with_harmless_changes(cluster):
    cluster.verify()
    with cluster.broken("n2", HARMLESS, UNDO):
        yield cluster


@pytest.mark.parametrize("name", slow_except(["a-variable"], FAULTS))
def test_the_cause_is_found_and_its_fix_works(with_harmless_changes, name):
    run_course(with_harmless_changes, FAULTS[name])


@pytest.mark.slow
def test_a_change_alone_is_no_error_and_the_record_is_private(with_harmless_changes):
    cluster = with_harmless_changes
    assert cluster.verify("--quick").errors == []
    assert cluster.sh("n2", f"stat -c %a {DIRECTORY}; ls -A {DIRECTORY}").split() == ["700", "any.gz", "trained.gz"]
    assert SECRET not in cluster.sh("n2", f"zcat {DIRECTORY}/*")


@pytest.mark.slow
def test_what_only_a_slurm_step_has_is_compared(cluster, tmp_path):
    lowered = (
        "prlimit --msgqueue=4096 --pid $(pgrep --oldest --exact slurmd); echo OMPI_MCA_pml=nonsense >>/etc/environment"
    )
    with cluster.broken("n2", lowered, "sed -i /OMPI_MCA_pml/d /etc/environment; systemctl restart slurmd"):
        cluster.verify("--support", tmp_path / "support.json", status=1)
    assert "n2: a Slurm step's limit MSGQUEUE is 4096, not" in (tmp_path / "support.json").read_text()


def test_the_support_file_has_the_differences_and_no_secret(with_harmless_changes, tmp_path):
    cluster, path = with_harmless_changes, tmp_path / "support.json"
    with cluster.broken(
        "n2", f"systemctl stop munge; echo 'token = {SECRET}' >/etc/motd.local", "systemctl start munge"
    ):
        cluster.verify("--quick", "--support", path, status=1)
    (evidence,) = json.loads(path.read_text())["evidence"]
    assert any("/etc/motd.local is new" in line for line in evidence["differences"]) and SECRET not in path.read_text()


@pytest.mark.slow
def test_a_node_that_gets_only_small_packets_is_not_just_unreachable(cluster):
    chain = "add chain inet uplink port { type filter hook prerouting priority 0; meta length > 1450 drop; }"
    with cluster.broken("n2", f"nft 'add table inet uplink; {chain}'", "nft delete table inet uplink"):
        first = cluster.verify("--quick", status=1).errors[0]
    assert (first["nodes"], first["cause"]) == (["n2"], "full-size packets are lost on the way to the node")
