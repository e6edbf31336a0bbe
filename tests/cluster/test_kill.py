"""A fresh run that is killed, or cut off, again and again."""

import random
import re
import select
import subprocess
import sys
from itertools import cycle

import pytest

from cluster_setup.lab.installer import conda_installer
from tests.support.journey import assert_trained
from tests.support.rig import rig

pytestmark = pytest.mark.slow

# sshd's children hold the connections. By their ids: the node's own list has only its own processes.
_CUT = "kill -TERM $(cat /proc/$(systemctl show --value --property=MainPID ssh)/task/*/children)"
_LEFTOVERS = (
    "find /etc /root /home /opt/miniconda3/.cluster-setup /var/cache/cluster-setup /usr/local -name '.cluster-setup.*'"
    " -o -name '.new.*' -o -name '*.part' -o -name '*.upload' -o -name '*.tmp' -o -name 'trainer.*'; dpkg --audit"
)
# These take long, and are also interrupted in their middle.
_LONG = re.compile(r"install|build|copy the conda")


def settings():
    return {
        "users": ["trainer"],
        "conda_installer": str(conda_installer()),
        "conda_envs": {"small": {"packages": ["zlib"]}},
    }


def interrupt(cluster, how, begun, chance):
    """Stop the run soon after it has begun some new changes. Return the last of them, or None if it has finished."""
    command = [sys.executable, "-m", "cluster_setup", "provision", cluster.inventory, "--no-smoke"]
    left, said = chance.randint(1, 3), []
    environment = cluster.environment()
    with subprocess.Popen(cluster.lab.controller(command), stderr=subprocess.PIPE, text=True, env=environment) as run:
        for line in run.stderr:
            said.append(line)
            if not (change := re.match(r"    n\d: (.*)", line)) or line in begun:
                continue
            begun.add(line)
            is_long = _LONG.match(change[1])
            if (left := left - 1) and not is_long:
                continue
            # Or sooner, if the run gets on to something else.
            select.select([run.stderr], [], [], chance.uniform(1, 25 if "mpi" in line else 4) if is_long else 0.1)
            if how == "cut":
                cluster.everywhere(_CUT, status=None)
            else:
                run.kill()
            assert "Traceback" not in run.communicate()[1]
            return change[1]
    assert run.returncode == 0, "".join(said)
    return None


def test_the_next_run_converges():
    with rig("kill", settings, nodes=2) as cluster:
        begun, chance, points = set(), random.Random(6), []
        for how in cycle(["kill", "cut"]):
            if not (point := interrupt(cluster, how, begun, chance)):
                break
            points.append(f"{how}: {point[:70]}")
        print(len(points), "points:", *points, sep="\n")
        assert len(points) >= 20
        assert cluster.provision("--no-smoke").changes == []
        assert cluster.everywhere(_LEFTOVERS) == ["", ""]
        report = cluster.verify(inventory=cluster.inventory).json
        assert_trained(report, 2, programs=["mpi"])
