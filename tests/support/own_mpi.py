"""An Open MPI that a site has installed by itself. conda-forge's stands in for one built from source."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from cluster_setup.lab.cache import cached
from cluster_setup.lab.host import run

PREFIX = "/opt/mpi-4.1.6"

# A process of its own, since rattler's threads do not mix with gevent.
_INSTALL = """
import asyncio, sys
import rattler

async def main(version, directory, prefix):
    specs = [f"openmpi =={version} h*"]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, directory, alternative_target_prefix=prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
"""


def _archive(version):
    def build(directory):
        with TemporaryDirectory(dir=directory) as scratch:
            tree, env = Path(scratch, "tree"), {"HOME": scratch, "XDG_CACHE_HOME": scratch}
            run(sys.executable, "-c", _INSTALL, version, tree, f"/opt/mpi-{version}", env=env, timeout=1800)
            run("tar", "-cf", directory / "mpi.tar", "-C", tree, ".", timeout=600)

    return cached(f"openmpi-{version}", build) / "mpi.tar"


def install(cluster, version="4.1.6", nodes=None):
    """Put it in /opt/mpi-VERSION on the nodes, and return that prefix."""
    prefix, archive = f"/opt/mpi-{version}", _archive(version)
    for node in nodes or cluster.nodes:
        with archive.open("rb") as source:
            subprocess.run(cluster.lab.shell(node, f"mkdir -p {prefix}; tar -xC {prefix}"), stdin=source, check=True)
    return prefix


def fingerprints(cluster, prefix=PREFIX):
    """For each node, a digest that changes with any file's content, owner or mode."""
    return cluster.everywhere(f"find {prefix} -printf '%p %s %C@\\n' | sort | sha256sum")
