"""Builds a bundle's package repositories: one for each system, with what any of its nodes needs."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cluster_setup.core.bundle.context import BundleContext
from cluster_setup.core.bundle.web import DownloadError
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.names import fold
from cluster_setup.core.resources.bundled_repository import (
    BundledPackage,
    BundledRepository,
    dependencies_marker,
    repository_member,
)
from cluster_setup.core.results import Finding
from cluster_setup.features.packages.bundle.deb import Deb
from cluster_setup.features.packages.bundle.family import Family, Solvable, SourceError
from cluster_setup.features.packages.bundle.rpm import Rpm
from cluster_setup.features.packages.bundle.solver import Unsolvable, resolve
from cluster_setup.features.packages.bundle.state import PackageState, parsing
from cluster_setup.features.packages.hooks import REPLACEABLE
from cluster_setup.features.packages.sources import package_files, repositories_of

_SET_URL_ADVICE = "name it, or a mirror of it that this machine reaches, by its `url` in `repositories`"


@dataclass(frozen=True)
class _Request:
    """What one node has and wants. Identical nodes have equal requests, which are solved once."""

    state: PackageState
    names: tuple[str, ...]
    files: tuple[Path, ...]
    repositories: tuple[Repository, ...]


def collect(context: BundleContext) -> None:
    systems: dict[str, dict[_Request, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node in context.cluster.nodes:
        if machine := context.machines.get(node.name):
            state = PackageState(machine.package_state)
            repositories = tuple(repositories_of(context.cluster, node).values())
            request = _Request(state, machine.packages, package_files(context.cluster, node), repositories)
            systems[state.section("system")][request].append(node.name)
    for system, requests in systems.items():
        request, nodes = next(iter(requests.items()))
        machine = context.machines[nodes[0]]
        context.announce(f"Resolving the system packages for {system}")
        with TemporaryDirectory(dir=context.web.cache) as scratch:
            family: Family[Any] = (
                Deb(context.web, Path(scratch), request.state.section("architecture"))
                if machine.manager == "apt-get"
                else Rpm(context.web, Path(scratch), machine.architecture, machine.release)
            )
            _pack(context, family, system, _choose(context, family, requests))
        for file in (file for request in requests for file in request.files):
            context.packer.add_bytes(dependencies_marker(system, file.name), b"")


def _choose(context: BundleContext, family: Family[Any], requests: Mapping[_Request, list[str]]) -> list[Solvable]:
    """Return the packages that any of the nodes needs.

    The nodes will share a repository, and each takes the newest in it. So each is solved against all nodes' sources.
    """
    warnings = [*_load(family, requests), *_unknown_sources(requests)]
    chosen: dict[int, Solvable] = {}
    replacing = list(REPLACEABLE.gather(context.cluster))
    for request, nodes in requests.items():
        try:
            packages = resolve(family, request.state, request.names, request.files, replacing)
        except Unsolvable as error:
            lines = [f"The system packages for {fold(nodes)} cannot be collected: {error}."]
            lines += [f"Note that {warning.cause}: {warning.evidence}" for warning in warnings]
            lines.append(f"Check the packages' names. If a source is missing, {_SET_URL_ADVICE}.")
            raise ClusterSetupError("\n".join(lines)) from None
        chosen |= {package.id: package for package in packages}
    for warning in warnings:
        context.warn(warning)
    return sorted(chosen.values(), key=str)


def _load(family: Family[Any], requests: Mapping[_Request, list[str]]) -> Iterable[Finding]:
    """Load every source once, and yield a warning for each that cannot be loaded."""
    nodes_by_source: dict[object, list[str]] = defaultdict(list)
    for request, nodes in requests.items():
        with parsing():
            for source in family.sources(request.state, (each for each in request.repositories if each.url)):
                nodes_by_source[source] += nodes
    for source, nodes in nodes_by_source.items():
        try:
            family.load(source)
        except (SourceError, DownloadError) as error:
            yield _skipped_source(nodes, f"the package source {source} was left out", str(error))


def _unknown_sources(requests: Mapping[_Request, list[str]]) -> Iterable[Finding]:
    """Yield a warning for each repository that a package would add, if that package is not yet installed."""
    for request, nodes in requests.items():
        for package in (each.package for each in request.repositories if each.package):
            if not request.state.lists(package):
                evidence = f"the repository's URL is unknown until {package} is installed"
                yield _skipped_source(nodes, f"the repository that {package} adds was left out", evidence)


def _skipped_source(nodes: Iterable[str], cause: str, evidence: str) -> Finding:
    fix = f"The other sources have all that is needed. If packages should come from this one, {_SET_URL_ADVICE}."
    return Finding(
        id="package-source-skipped",
        severity="warning",
        nodes=tuple(dict.fromkeys(nodes)),
        cause=cause,
        evidence=evidence,
        fix=fix,
    )


def _pack(context: BundleContext, family: Family[Any], system: str, packages: list[Solvable]) -> None:
    """Download the packages, and add them and their index to the bundle."""
    context.announce(f"Downloading {len(packages)} system packages for {system}")
    # By checksum, so that a file which several systems or sources share is stored once.
    files = {family.file_of(package).checksum + family.suffix: package for package in packages}
    items = [BundledPackage(name=package.name, file=file) for file, package in files.items()]
    originals = [family.file_of(package) for package in files.values()]
    with ThreadPoolExecutor(6) as threads:
        for item, path in zip(items, threads.map(lambda file: file.fetch(context.web), originals), strict=True):
            context.packer.add(item.member, path)
    index = family.index([(package, file) for file, package in files.items()])
    encoded = {path: b64encode(content).decode() for path, content in index.items()}
    repository = BundledRepository(index=encoded, items=items)
    context.packer.add_bytes(repository_member(system), repository.model_dump_json().encode())
