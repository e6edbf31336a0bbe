"""How soon an alert arrives, and what monitoring costs a node."""

import json
import os
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import INSTALLED, SITE, USER, lab
from benchmarks.measure import Figure, Times, cost, require
from cluster_setup.lab import Lab

_RECEIVER = Path(__file__).parents[1] / "tests/support/receiver.py"
_FILL = "while head -c 1M /dev/zero >>/data/big; do sleep 1; done"
_FAULTS = {
    "DiskFilling": ("A disk begins to fill", "n1", f"systemd-run --uid {USER} sh -c '{_FILL}'"),
    "DaemonDown": ("munged stops", "n2", "systemctl stop munge"),
    "NodeDown": ("A node is cut off", "n3", "ip link set eth0 down"),
}
_QUIET_SECONDS, _LIMIT = 180, 180


def _cpu_seconds(node: str) -> float:
    """Return the processor time of all the node's processes, with that of their children which have ended."""
    listed = cost(Lab.open(SITE.name).shell(node, "cat /proc/[0-9]*/stat 2>/dev/null || true", "root")).output
    ticks = (int(each) for line in listed.splitlines() for each in line.rpartition(")")[2].split()[11:15])
    return sum(ticks) / os.sysconf("SC_CLK_TCK")


def figures() -> Iterator[Figure]:
    with lab(3, INSTALLED) as bare:
        bench = bare.with_settings(monitoring=True, alert_webhook="http://127.0.0.1:8099/")
        bench.provision()
        receive = shlex.join(["systemd-run", "python3", "-c", _RECEIVER.read_text()])
        cost(bench.on("n1", f"mkdir /data; mount -t tmpfs -o size=900m none /data; touch /root/alerts; {receive}"))
        before = {node: _cpu_seconds(node) for node in ("n1", "n2")}
        time.sleep(_QUIET_SECONDS)
        head, worker = ((_cpu_seconds(node) - used) / _QUIET_SECONDS for node, used in before.items())
        require(worker > 0, "the processor time was counted")
        yield Figure("An idle worker, monitored", f"{worker:.2%} of a core", target="under 1%", met=worker < 0.01)
        yield Figure("The idle head of 3 nodes, monitored", f"{head:.2%} of a core")

        began = time.time()
        for _, node, fault in _FAULTS.values():
            cost(Lab.open(SITE.name).shell(node, fault, "root"))
        time.sleep(_LIMIT + 30)
        alerts = [json.loads(line) for line in cost(bench.on("n1", "cat /root/alerts")).output.splitlines()]
        for name, (what, *_) in _FAULTS.items():
            times = [each["received"] - began for each in alerts if each["labels"]["alertname"] == name]
            require(len(times) == 1, f"{name} has arrived once")
            yield Figure(
                f"{what}: until the webhook has the alert", Times(times), "", "", f"{_LIMIT} s", times[0] <= _LIMIT
            )
