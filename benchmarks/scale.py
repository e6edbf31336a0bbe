"""What the controller spends as the cluster grows. The nodes share its processors, so the clock says little."""

from collections.abc import Iterator

from benchmarks.bench import SITE, USER, Bench
from benchmarks.light_nodes import light_nodes
from benchmarks.measure import Cost, Figure
from cluster_setup.lab.plan import LOGIN

_SIZES = (32, 64, 128, 256)
_SETTINGS = {
    "ssh_user": LOGIN,
    "ssh_key": str(SITE.key),
    "ssh_known_hosts_file": str(SITE.known_hosts),
    "users": {USER: {"uid": 2000}},
    "conda_installer": None,
    "nfs_server": None,
    "slurm": False,
}


def figures() -> Iterator[Figure]:
    per_node: dict[str, float] = {}
    with light_nodes() as nodes:
        for size in _SIZES:
            nodes.grow(size)
            bench = Bench(nodes.addresses, _SETTINGS)
            before = bench.sent()
            print(size, _figure("grow", size, bench.provision(), bench.sent() - before, 1), flush=True)
            for work, flags in {"Dry run": ["--dry-run"], "Nothing to change": []}.items():
                before = bench.sent()
                done = bench.unchanged(*flags)
                first = per_node.setdefault(work, done.cpu / size)
                yield _figure(work, size, done, bench.sent() - before, first)


def _figure(work: str, size: int, done: Cost, sent: int, first: float) -> Figure:
    growth = done.cpu / size / first
    return Figure(
        f"{work}, {size} nodes",
        f"{done.cpu:.2f} s of CPU in {done.seconds:.0f} s, {done.megabytes:.0f} MB; {sent / size / 1e3:.0f} kB to each",
        f"{first * 1e3:.0f} ms a node at {_SIZES[0]}",
        f"{growth:.2f}x a node",
        "linear; at most 500 MB",
        growth <= 1 and done.megabytes <= 500,
    )
