"""Each changing command, on a failing disk and with each of its scripts failing. Nothing of others' is lost."""

import sys
from contextlib import contextmanager
from itertools import product

import pytest

from tests.support.rig import ROOT, VM_PACKAGES, rig
from tests.support.tiers import TURNS, turn
from tests.support.tree import Tree

pytestmark = pytest.mark.slow

USERS = {"trainer": {"uid": 2000}, "carol": {"uid": 2001, "home": "/srv/share/carol"}}
PLACES = ("/var", "/etc", "/tmp", "/srv/share")
FAULTS = {
    "full": "cat /dev/zero >{0}/.cluster-setup.filler; true",
    "inodes": "mount -o remount,nr_inodes=$(df --output=iused {0} | sed 1d | tr -d ' ') {0}",
    "read-only": "mount -o remount,ro {0}",
}
# With few entries in /, a script that loses its way there might find nothing to delete.
_PEOPLES_FILES = """mkdir -p /a{1..12} /data /var/lib/cluster-setup/backups/precious
    for each in /a* /boot /data /tmp /var/tmp /srv/share /srv/share/carol /home/trainer /root /etc /var/lib \
        /var/lib/cluster-setup/backups/precious; do echo mine >$each/precious; done
    echo '198.18.0.99 precious' >>/etc/hosts; echo 'alias precious=ls' | tee -a /root/.bashrc >>/home/trainer/.bashrc"""
_DRIFT = """sed -i /198.18.0.11/d /etc/hosts; rm /etc/profile.d/cluster-setup.sh; echo '#' >>/etc/slurm/slurm.conf
    sed -i '/^# BEGIN cluster-setup/a # stale' /home/trainer/.bashrc /srv/share/carol/.bashrc"""
_OLD_BACKUPS = "mkdir -p /var/lib/cluster-setup/backups/20200101-0000{10..40}.000000/files"


@pytest.fixture(scope="module")
def provisioned():
    with rig("injection", lambda: {"users": USERS}, nodes=2, preinstall=VM_PACKAGES) as cluster:
        cluster.provision("--no-smoke")
        cluster.sh("n2", _PEOPLES_FILES)
        yield cluster


@pytest.fixture
def cluster(provisioned):
    """Whatever has failed, the next run must mend it."""
    before = Tree(provisioned, "n2")
    yield provisioned
    provisioned.sh("n1", "scontrol update NodeName=n2 State=UNDRAIN", status=None)
    provisioned.converge()
    assert before.lost() == {}


def provision(cluster):
    cluster.sh("n2", f"{_DRIFT}; {_OLD_BACKUPS}")
    return "provision", cluster.inventory, "--no-smoke", "--limit", "n2"


def rollback(cluster):
    cluster.command(*provision(cluster))
    return "rollback", cluster.inventory


def remove(cluster):
    if "n2" not in cluster.sh("n1", "sinfo --Node"):
        cluster.provision("--no-smoke")
    return "remove", "n2", "--undo", "-i", cluster.inventory


def rotate(cluster):
    return "provision", cluster.inventory, "--no-smoke", "--rotate-munge-key"


COMMANDS = (provision, rollback, remove, rotate)


@contextmanager
def failing(cluster, place, fault):
    """Cover the place with a copy of itself on a small file system, which then has the fault."""
    copy = f"""set -e; mount -t tmpfs -o size=$(($(du -sk {place} | cut -f 1) * 2 + 8000))k,nr_inodes=1m tmpfs /mnt
        cp -aT {place} /mnt || [ {place} = /var ]; mount --bind /mnt {place}; umount /mnt"""
    with cluster.broken("n2", copy, undo=f"umount --lazy {place}"):
        cluster.sh("n2", FAULTS[fault].format(place))
        yield
    cluster.sh("n2", "systemctl daemon-reload; systemctl try-restart munge slurmd", status=None)


def disk_cases():
    """Each CI run has every command on a read-only /var."""
    for command, place, fault in product(COMMANDS, PLACES, FAULTS):
        marks = [pytest.mark.every_ci] if (place, fault) == ("/var", "read-only") else []
        yield pytest.param(command, place, fault, marks=marks)


@pytest.mark.parametrize(("command", "place", "fault"), list(disk_cases()))
def test_on_a_failing_disk(cluster, command, place, fault):
    arguments = command(cluster)
    with failing(cluster, place, fault):
        before = Tree(cluster, "n2")
        answer = cluster.command(*arguments, "--json", status=None)
        assert before.lost() == {}
    full = [error for error in answer.errors if error["id"] == "disk-full"]
    assert full == answer.errors and all(f"at {place} " in error["cause"] for error in full)
    assert [error["nodes"] for error in full] == [["n2"]] * len(full) and answer.status == bool(full)
    # The other commands delete files in /etc, which makes room.
    if place == "/var" or (place == "/etc" and (fault == "read-only" or command in (provision, rotate))):
        assert full


@pytest.mark.parametrize("command", COMMANDS)
def test_with_one_script_after_another_failing(cluster, command, tmp_path, pytestconfig):
    """In CI only every fourth script fails, so that four of its turns in a row cover them all."""
    stride = 4 if pytestconfig.getoption("ci") else 1
    arguments, seen = command(cluster), tmp_path / "seen"
    seen.write_text("passed " * (turn() // len(TURNS) % stride))
    before, failures = Tree(cluster, "n2"), 0
    sabotage = (sys.executable, "-m", "tests.support.sabotage", "n2", seen, str(stride), *arguments, "--json")
    while True:
        answer = cluster.controller(*sabotage, env={"PYTHONPATH": str(ROOT)}, status=None)
        assert before.lost() == {}
        assert "Traceback" not in answer.stderr and answer.status == bool(answer.errors)
        assert all("n2" in error["nodes"] for error in answer.errors)
        if "Sabotaged" not in answer.stderr:
            break
        failures += 1
        # That script was not needed, or came after the work. The next run must have that work to do again.
        if all(error["id"] == "service-failed" for error in answer.errors):
            command(cluster)
    assert answer.status == 0 and failures >= 10 // stride
