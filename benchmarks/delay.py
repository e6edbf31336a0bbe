"""A controller far from its nodes. Not every kernel has netem, so a process holds back each Ethernet frame.

far namespace: tap -> this process -> tap on the lab's bridge
"""

import asyncio
import fcntl
import os
import re
import struct
import sys
from pathlib import Path

from cluster_setup.lab import network
from cluster_setup.lab.daemons import Daemon
from cluster_setup.lab.host import run, wait_until
from cluster_setup.lab.plan import PREFIX_LENGTH, Site

_ADDRESS = "198.18.0.2"
_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002


def far_controller(site: Site, round_trip: float) -> list[str]:
    """Start the delayed link, and return the prefix that runs a command at its far end. It ends with the lab."""
    far, daemon = site.label("far"), Daemon(site, "delay")
    root = Path(__file__).parents[1]
    daemon.start(*network.inside(site), "env", f"--chdir={root}", sys.executable, "-m", __name__, str(round_trip / 2))
    if not wait_until(lambda: re.search(r"\bfar\b", run("ip", "-netns", site.switch, "-brief", "link")), 20):
        raise daemon.failure("did not start")
    run("ip", "netns", "add", far)
    for namespace, command in (
        (site.switch, f"link set near master {network.BRIDGE} up"),
        (site.switch, f"link set far netns {far}"),
        (far, f"address add {_ADDRESS}/{PREFIX_LENGTH} dev far"),
        (far, "link set far up"),
    ):
        run("ip", "-netns", namespace, *command.split())
    return ["ip", "netns", "exec", far]


def _tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TAP_WITHOUT_HEADER))
    return tap


def _forward(delay: float) -> None:
    loop, near, far = asyncio.new_event_loop(), _tap("near"), _tap("far")

    def hold(source: int, target: int) -> None:
        loop.call_later(delay, os.write, target, os.read(source, 1 << 16))

    loop.add_reader(near, hold, near, far)
    loop.add_reader(far, hold, far, near)
    loop.run_forever()


if __name__ == "__main__":
    _forward(float(sys.argv[1]))
