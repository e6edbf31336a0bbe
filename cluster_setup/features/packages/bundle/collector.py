"""One repository for each system, with what any of its nodes needs."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cluster_setup.core.bundle.order import BundleContext
from cluster_setup.core.bundle.web import DownloadError
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.names import fold
from cluster_setup.core.resources.bundled_repository import BundledRepository, Item, needs_member, repository_member
from cluster_setup.core.results import Finding
from cluster_setup.features.packages.bundle.deb import Deb
from cluster_setup.features.packages.bundle.family import Family, Solvable, SourceError
from cluster_setup.features.packages.bundle.rpm import Rpm
from cluster_setup.features.packages.bundle.solver import Unsolvable, resolve
from cluster_setup.features.packages.bundle.state import State, parsing
from cluster_setup.features.packages.hooks import REPLACEABLE
from cluster_setup.features.packages.sources import package_files, repositories_of

_BY_URL = "name it, or a mirror of it that this machine reaches, by its `url` in `repositories`"


@dataclass(frozen=True)
class _Need:
    """Nodes that are alike have equal ones."""

    state: State
    names: tuple[str, ...]
    files: tuple[Path, ...]
    repositories: tuple[Repository, ...]


def collect(order: BundleContext) -> None:
    systems: dict[str, dict[_Need, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node in order.cluster.nodes:
        if machine := order.machines.get(node.name):
            state, files = State(machine.package_state), package_files(order.cluster, node)
            need = _Need(state, machine.packages, files, tuple(repositories_of(order.cluster, node).values()))
            systems[state.section("system")][need].append(node.name)
    for system, needs in systems.items():
        need, nodes = next(iter(needs.items()))
        machine = order.machines[nodes[0]]
        order.announce(f"Resolving the system packages for {system}")
        with TemporaryDirectory(dir=order.web.cache) as scratch:
            family: Family[Any] = (
                Deb(order.web, Path(scratch), need.state.section("architecture"))
                if machine.manager == "apt-get"
                else Rpm(order.web, Path(scratch), machine.architecture, machine.release)
            )
            _pack(order, family, system, _choose(order, family, needs))
        for file in (file for need in needs for file in need.files):
            order.packer.add_bytes(needs_member(system, file.name), b"")


def _choose(order: BundleContext, family: Family[Any], needs: Mapping[_Need, list[str]]) -> list[Solvable]:
    """The nodes will share a repository, and each takes the newest in it. So all are solved against all sources."""
    gaps = [*_load(family, needs), *_unknown_sources(needs)]
    chosen: dict[int, Solvable] = {}
    replacing = list(REPLACEABLE.gather(order.cluster))
    for need, nodes in needs.items():
        try:
            chosen |= {
                package.id: package for package in resolve(family, need.state, need.names, need.files, replacing)
            }
        except Unsolvable as error:
            lines = [f"The system packages for {fold(nodes)} cannot be collected: {error}."]
            lines += [f"Note that {gap.cause}: {gap.evidence}" for gap in gaps]
            lines.append(f"Check the packages' names. If a source is lacking, {_BY_URL}.")
            raise ClusterSetupError("\n".join(lines)) from None
    for gap in gaps:
        order.warn(gap)
    return sorted(chosen.values(), key=str)


def _load(family: Family[Any], needs: Mapping[_Need, list[str]]) -> Iterable[Finding]:
    users: dict[object, list[str]] = defaultdict(list)
    for need, nodes in needs.items():
        with parsing():
            for source in family.sources(need.state, (each for each in need.repositories if each.url)):
                users[source] += nodes
    for source, nodes in users.items():
        try:
            family.load(source)
        except (SourceError, DownloadError) as error:
            yield _gap(nodes, f"the package source {source} was left out", str(error))


def _unknown_sources(needs: Mapping[_Need, list[str]]) -> Iterable[Finding]:
    for need, nodes in needs.items():
        for package in (each.package for each in need.repositories if each.package):
            if not need.state.has(package):
                evidence = "where it is cannot be known until that package is installed"
                yield _gap(nodes, f"the repository that {package} adds was left out", evidence)


def _gap(nodes: Iterable[str], cause: str, evidence: str) -> Finding:
    fix = f"The other sources have all that is needed. If packages should come from this one, {_BY_URL}."
    return Finding(
        id="package-source-skipped",
        severity="warning",
        nodes=tuple(dict.fromkeys(nodes)),
        cause=cause,
        evidence=evidence,
        fix=fix,
    )


def _pack(order: BundleContext, family: Family[Any], system: str, packages: list[Solvable]) -> None:
    order.announce(f"Downloading {len(packages)} system packages for {system}")
    # By checksum, so that a file which several systems or sources share is stored once.
    files = {family.file_of(package).checksum + family.ending: package for package in packages}
    items = [Item(name=package.name, file=file) for file, package in files.items()]
    originals = [family.file_of(package) for package in files.values()]
    with ThreadPoolExecutor(6) as threads:
        for item, path in zip(items, threads.map(lambda each: each.fetch(order.web), originals), strict=True):
            order.packer.add(item.member, path)
    index = family.index([(package, file) for file, package in files.items()])
    stock = BundledRepository(index={path: b64encode(content).decode() for path, content in index.items()}, items=items)
    order.packer.add_bytes(repository_member(system), stock.model_dump_json().encode())
