"""What the controller spends as the cluster grows. The nodes share its processors, so the clock says little."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.bench import SITE, USER, Bench
from benchmarks.light_nodes import light_nodes
from benchmarks.measure import Cost, Figure, Times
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
    at_half_size: dict[str, Times] = {}
    with light_nodes() as nodes:
        bench = Bench(nodes.addresses, _SETTINGS)
        for size in _SIZES:
            nodes.grow(size - 1)
            bench.provision()
            nodes.grow(size)
            _, _, spent = _spent(bench, bench.provision, runs=1)
            yield Figure(f"Adding a node, to make {size}", spent)
            for work, flags in {"Dry run": ["--dry-run"], "Nothing to change": []}.items():
                cpu, megabytes, spent = _spent(bench, partial(bench.unchanged, *flags), runs=2)
                figure = Figure(f"{work}, {size} nodes", spent, target="at most 500 MB", met=megabytes <= 500)
                if half := at_half_size.get(work):
                    ratio = cpu.median / half.median
                    further = f"{ratio:.2f}x; {(cpu.median - half.median) / (size / 2) * 1e3:.0f} ms a further node"
                    figure = replace(figure, baseline=f"half as many: {half.median:.3g} s", ratio=further)
                    figure = replace(figure, target=f"at most 2x; {figure.target}", met=figure.met and ratio <= 2)
                at_half_size[work] = cpu
                yield figure


def _spent(bench: Bench, work: Callable[[], Cost], runs: int) -> tuple[Times, float, str]:
    """Run the work, and return the controller's CPU times, its peak megabytes, and a summary for the table."""
    before = bench.bytes_sent()
    costs = [work() for _ in range(runs)]
    to_each = (bench.bytes_sent() - before) / runs / len(bench.addresses)
    cpu, megabytes = Times([cost.cpu for cost in costs]), max(cost.megabytes for cost in costs)
    return cpu, megabytes, f"{cpu} of CPU, {megabytes:.0f} MB; {to_each / 1e3:.0f} kB to each node"
