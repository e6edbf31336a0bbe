"""The controller's files and folders that the inventory names, which a bundle carries."""

import os
from collections.abc import Iterator
from pathlib import Path

from cluster_setup.core.bundle.order import BundleContext, Collector
from cluster_setup.core.inventory.files import carried_member


def collect(order: BundleContext) -> None:
    for written, path in order.cluster.files.items():
        order.announce(f"add {written}")
        order.packer.add_tar(carried_member(written), dict(_contents(Path(written).name, path.resolve())))


def _contents(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    """A folder goes without its .git, which may hold a login."""
    if path.is_symlink() or not path.is_dir():
        yield name, path
        return
    for child in sorted(path.iterdir()):
        if child.name not in (".git", "__pycache__"):
            yield from _contents(os.path.join(name, child.name), child)  # noqa: PTH118


COLLECTOR = Collector(collect)
