"""How long `cluster-setup --help` takes."""

import sys
from collections.abc import Iterator

from benchmarks.bench import SCRIPTS
from benchmarks.measure import Figure, cost, in_turn


def figures() -> Iterator[Figure]:
    ours, bare = in_turn(
        21, lambda: cost([SCRIPTS / "cluster-setup", "--help"]), lambda: cost([sys.executable, "-c", "pass"])
    )
    ratio = f"{ours.median / bare.median:.1f}x"
    yield Figure("`--help`", ours, f"Python doing nothing: {bare}", ratio, "under 0.15 s", ours.median < 0.15)
