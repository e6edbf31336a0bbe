"""Eight bare nodes, provisioned. Eight more get the same packages from `apt-get` alone."""

from collections.abc import Iterator, Mapping

from benchmarks.bench import Bench, changes, lab
from benchmarks.measure import Cost, Figure, Times, all_at_once, at_most

NODES = 8
_ROUNDS = 2


def figures() -> Iterator[Figure]:
    ours, theirs, packages, fetched = list[float](), list[float](), list[list[str]](), [0, 0]
    for number in range(_ROUNDS):
        with lab(2 * NODES) as both:
            halves = both.halves()
            for side in (1, 0) if number % 2 else (0, 1):
                before = both.bytes_sent()
                if side:
                    theirs += apt_get(halves[1], dict(zip(halves[1].addresses, packages, strict=True))).samples
                else:
                    done = halves[0].provision()
                    ours, packages = [*ours, done.seconds], installed(done, halves[0])
                fetched[side] = both.bytes_sent() - before
    yield at_most(0.7, f"Fresh, {NODES} nodes", Times(ours), "`apt-get` on each", Times(theirs))
    sizes, ratio = (f"{each / 1e6:.0f} MB" for each in fetched), f"{fetched[0] / fetched[1]:.2f}x"
    yield Figure("The same: bytes from the proxy and the controller", *sizes, ratio)


def installed(fresh: Cost, bench: Bench) -> list[list[str]]:
    """Return the packages that the fresh run installed on each node."""
    lists = {
        node: what.removeprefix("install ") for node, what in reversed(changes(fresh)) if what.startswith("install ")
    }
    return [lists[node].split(", ") for node in bench.addresses]


def apt_get(bench: Bench, packages: Mapping[str, list[str]]) -> Times:
    """Time the installation of the packages with apt-get alone."""
    setup = f"export DEBIAN_FRONTEND=noninteractive http_proxy={bench.settings['proxy']}; apt-get -q update"
    install = "apt-get -q install --yes --no-install-recommends"
    return all_at_once(bench.on(node, f"{setup}; {install} {' '.join(names)}") for node, names in packages.items())
