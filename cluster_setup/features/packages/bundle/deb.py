"""Debian's packages, described to libsolv as if they were rpm's.

libsolv can read them itself, but its wheel (0.7.39) is built without that: it has no `Repo.add_debpackages`, and
`Pool.setdisttype` refuses `DISTTYPE_DEB`.
"""

import gzip
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any
from urllib import parse

import solv

from cluster_setup.core.bundle.web import Downloader
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.features.packages.bundle import deb_sources
from cluster_setup.features.packages.bundle.deb_sources import Source, Stanza, stanzas
from cluster_setup.features.packages.bundle.deb_version import sortable
from cluster_setup.features.packages.bundle.family import OPERATORS, Family, IndexedFile, Solvable
from cluster_setup.features.packages.bundle.state import PackageState

_RELATION = re.compile(r"([^\s:(|,]+)(?::[\w-]+)?\s*(?:\(\s*([<=>]+)\s*([^\s)]+)\s*\))?")
# For rpm, but not for dpkg, a name that is provided without a version has all versions. So those have another name.
_VERSIONED = "#"
# The fields that apt's solver reads. Without Phased-Update-Percentage, every node takes the same versions.
_INDEX_FIELDS = (
    *("package", "source", "version", "architecture", "multi-arch", "essential", "priority", "installed-size"),
    *("pre-depends", "depends", "provides", "conflicts", "breaks", "replaces", "size", "sha256"),
)


class Deb(Family[Source]):
    """The packages that apt could install on one system."""

    suffix = ".deb"

    def __init__(self, web: Downloader, scratch: Path, architecture: str) -> None:
        super().__init__(web, scratch)
        self._architectures = (architecture, "all")
        self._origins: dict[int, tuple[Source, Stanza]] = {}
        self._relations: dict[str, list[Any]] = {}
        self._sortable: dict[str, str] = {}

    def sources(self, state: PackageState, repositories: Iterable[Repository]) -> Iterator[Source]:
        yield from deb_sources.of_node(state)
        yield from (deb_sources.of_inventory(each, self._architectures[0]) for each in repositories)

    def load(self, source: Source) -> None:
        release, packages = deb_sources.read(source, self.web, self.scratch)
        repo = self.pool.add_repo(source.base)
        repo.priority = -1 if release.get("notautomatic") == "yes" else 0  # Such as backports.
        for stanza in filter(self._is_native, packages):
            self._origins[self._add(repo, stanza).id] = source, stanza

    def add_installed(self, repo: Any, state: PackageState) -> list[Solvable]:
        present = (each for each in stanzas(state.section("installed")) if each["status"].endswith(" installed"))
        added = [(self._add(repo, stanza), stanza["status"]) for stanza in filter(self._is_native, present)]
        return [package for package, status in added if status.startswith("hold ")]

    def reword_problem(self, problem: str) -> str:
        versions = {numbers: version for version, numbers in self._sortable.items()}
        plain = problem.replace(_VERSIONED, "").replace(".noarch", "")
        return re.sub(r"\d+(\.\d+)+", lambda found: versions.get(found[0], found[0]), plain)

    def file_of(self, package: Solvable) -> IndexedFile:
        source, stanza = self._origins[package.id]
        url = source.root + parse.quote(stanza.get("filename", "").removeprefix("./"))
        return IndexedFile(url, "sha256", stanza.get("sha256", ""))

    def index(self, files: Sequence[tuple[Solvable, str]]) -> dict[str, bytes]:
        lines = []
        for package, file in files:
            stanza = self._origins[package.id][1]
            lines += [f"{name.title()}: {stanza[name]}\n" for name in _INDEX_FIELDS if name in stanza]
            lines.append(f"Filename: ./{file}\n\n")
        return {"Packages.gz": gzip.compress("".join(lines).encode(), mtime=0)}

    def _is_native(self, stanza: Stanza) -> bool:
        return stanza.get("architecture") in self._architectures and {"package", "version"} <= stanza.keys()

    def _add(self, repo: Any, stanza: Stanza) -> Solvable:
        package = repo.add_solvable()
        # One architecture for all, since a package may change to or from `all` in an upgrade.
        package.name, package.evr, package.arch = stanza["package"], self._version(stanza["version"]), "noarch"
        for name, operator, version in [
            (package.name, "=", stanza["version"]),
            *_RELATION.findall(stanza.get("provides", "")),
        ]:
            package.add_provides(self.pool.Dep(name))
            if operator:
                package.add_provides(self._dependency(name, operator, version))
        for choices in self._alternatives(stanza.get("pre-depends", ""), stanza.get("depends", "")):
            package.add_requires(reduce(lambda left, right: left.Rel(solv.REL_OR, right), choices))
            if len(choices) > 1:
                package.add_recommends(choices[0])  # So that libsolv, like apt, prefers the first.
        for conflict, *_ in self._alternatives(stanza.get("conflicts", ""), stanza.get("breaks", "")):
            package.add_conflicts(conflict)
        return package

    def _alternatives(self, *values: str) -> Iterator[list[Any]]:
        """Yield the alternatives of each relation in the values of fields such as Depends."""
        for text in ",".join(values).split(","):
            if text not in self._relations:
                self._relations[text] = [self._dependency(*parts) for parts in _RELATION.findall(text)]
            if self._relations[text]:
                yield self._relations[text]

    def _dependency(self, name: str, operator: str, version: str) -> Any:
        if not operator:
            return self.pool.Dep(name)
        flags = sum(OPERATORS[sign] for sign in set(operator))
        return self.pool.Dep(name + _VERSIONED).Rel(flags, self.pool.Dep(self._version(version)))

    def _version(self, version: str) -> str:
        if version not in self._sortable:
            self._sortable[version] = sortable(version)
        return self._sortable[version]
