"""What the controller spends as the cluster grows. The nodes share its processors, so the clock says little.

$SIZES lists the numbers of nodes, which can be up to 1,000.
"""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median

from benchmarks.bench import SITE, USER, Bench
from benchmarks.light_nodes import LightNodes, light_nodes
from benchmarks.measure import Cost, Figure
from cluster_setup.lab.plan import LOGIN

_MOST_VERIFIED = 256
_MEGABYTES = 300
# The checks run side by side. On 128 nodes at a time, which share two cores, they would pass their time limits.
_PACED = (
    sys.executable,
    "-c",
    """from gevent import monkey; monkey.patch_all()
from cluster_setup import cli; from cluster_setup.core.remote import fleet
fleet.PARALLEL = 32; cli.main()""",
)
_SETTINGS = {
    "ssh_user": LOGIN,
    "ssh_key": str(SITE.key),
    "ssh_known_hosts_file": str(SITE.known_hosts),
    "users": {USER: {"uid": 2000}},
    "conda_installer": None,
    "nfs_server": None,
    "slurm": False,
}


@dataclass(frozen=True)
class _Spent:
    nodes: int
    cost: Cost
    kilobytes: float
    """What the median node has received. The one that joins or leaves gets far more."""

    def __str__(self) -> str:
        return f"{self.cost.cpu:.3g} s of CPU, {self.cost.megabytes:.0f} MB; {self.kilobytes:.0f} kB to each node"


def figures() -> Iterator[Figure]:
    smaller: dict[str, _Spent] = {}
    with light_nodes() as nodes:
        for size in map(int, os.environ.get("SIZES", "32 64 128 256").split()):
            for name, spent in _at_size(nodes, size):
                yield _figure(name, spent, smaller.get(name))
                smaller[name] = spent


def _at_size(nodes: LightNodes, size: int) -> Iterator[tuple[str, _Spent]]:
    """Provision all but one of so many nodes. Then yield each piece of work's name, with what it costs."""
    bench = Bench(nodes.addresses, _SETTINGS)
    nodes.grow(size - 1)
    bench.provision()
    nodes.grow(size)
    works: dict[str, Callable[[], Cost]] = {"Adding a node": bench.provision, "Nothing to change": bench.unchanged}
    if size <= _MOST_VERIFIED:
        works["`verify --quick`"] = partial(bench.command, "verify", bench.inventory, "--quick", program=_PACED)
    works["Removing a node"] = partial(bench.command, "remove", f"n{size}", "-i", bench.inventory)
    for name, work in works.items():
        before, cost = nodes.bytes_received(), work()
        each = (now - then for then, now in zip(before, nodes.bytes_received(), strict=True))
        yield name, _Spent(size, cost, median(each) / 1e3)


def _figure(name: str, spent: _Spent, smaller: _Spent | None) -> Figure:
    work, fits = f"{name}, {spent.nodes} nodes", spent.cost.megabytes < _MEGABYTES
    if not smaller:
        return Figure(work, spent, target=f"under {_MEGABYTES} MB", met=fits)
    time, nodes = spent.cost.cpu / smaller.cost.cpu, spent.nodes / smaller.nodes
    baseline, ratio = f"{smaller.nodes} nodes: {smaller.cost.cpu:.3g} s", f"{time:.2f}x for {nodes:.2f}x the nodes"
    return Figure(work, spent, baseline, ratio, f"linear; under {_MEGABYTES} MB", fits and time <= nodes)
