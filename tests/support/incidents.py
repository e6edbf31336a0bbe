"""Running tests/support/troubled.py, and waiting for what the watcher makes of it."""

import re
import time

from tests.support.rig import ROOT

TRAIN = "--env train --nodes 2 --per-node 1 --send ."


def line_of(trouble, script=ROOT / "tests/support/troubled.py"):
    source = script.read_text().splitlines()
    return f"train.py:{next(number for number, line in enumerate(source, 1) if line.endswith(f'# {trouble}'))}"


def eventually(look, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(1)
    return found


def told(job):
    return [(each["kind"], each["attempt"], each["ranks"], each["where"]) for each in job["incidents"]]


def attempts_in(log):
    """Each attempt of rank 0, and the step at which it starts."""
    return [tuple(map(int, each)) for each in re.findall(r"rank 0 starts attempt (\d+) at step (\d+)", log)]


def ended(person, id):
    """The job once it has ended, and its log."""
    job = person.await_state(id, "done", "failed", seconds=400)
    return job, person.log(id)


def cut_off(cluster, node):
    return cluster.broken(node, "ip link set eth0 down", undo="ip link set eth0 up")


def node_state(cluster, node):
    return cluster.sh("n1", f"sinfo -h -n {node} -o '%T|%E'")
