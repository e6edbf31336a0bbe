"""A run that changes nothing, against the same run by another revision: $BASELINE, or else the commit before."""

import compileall
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import INSTALLED, lab
from benchmarks.measure import Figure, at_most, in_turn
from cluster_setup.lab.host import run

_NODES = 3


def figures() -> Iterator[Figure]:
    revision = os.environ.get("BASELINE", "HEAD^")
    with TemporaryDirectory() as source, lab(2 * _NODES, INSTALLED) as both:
        run("git", "archive", "--output", f"{source}/source.tar", revision, "cluster_setup")
        run("tar", "-xf", f"{source}/source.tar", "-C", source)
        compileall.compile_dir(source, quiet=1)
        ours, theirs = both.halves()
        theirs = replace(theirs, source=Path(source))
        for bench in (ours, theirs):
            bench.provision()
        new, old = in_turn(41, ours.unchanged, theirs.unchanged)
        yield at_most(1.0, f"Nothing to change, {_NODES} nodes", new, f"revision {revision}", old)
