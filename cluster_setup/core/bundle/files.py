"""The controller's files and folders that the inventory names, which a bundle carries."""

import os
from collections.abc import Iterator
from pathlib import Path

from cluster_setup.core.bundle.context import BundleContext, Collector
from cluster_setup.core.inventory.files import bundled_file_member


def collect(context: BundleContext) -> None:
    for as_written, path in context.cluster.files.items():
        context.announce(f"add {as_written}")
        context.packer.add_tar(bundled_file_member(as_written), dict(_contents(Path(as_written).name, path.resolve())))


def _contents(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name in the tar and the path of each file. .git is left out, since it may hold credentials."""
    if path.is_symlink() or not path.is_dir():
        yield name, path
        return
    for child in sorted(path.iterdir()):
        if child.name not in (".git", "__pycache__"):
            yield from _contents(os.path.join(name, child.name), child)  # noqa: PTH118


COLLECTOR = Collector(collect)
