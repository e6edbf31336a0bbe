"""The rpm family's packages. libsolv reads the sources' indexes and orders the versions.

Installed packages and rpm files are added to it by hand, from a text description. The node's rpm database is not on
this machine, and libsolv's wheel (0.7.39) has no `Repo.add_rpm`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib import parse
from xml.etree.ElementTree import Element

import solv

from cluster_setup.core.bundle.web import Downloader, DownloadError
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.features.packages.bundle import rpm_header, rpm_index, rpm_sources
from cluster_setup.features.packages.bundle.family import (
    OPERATORS,
    Family,
    IndexedFile,
    Solvable,
    SourceError,
    decompress,
)
from cluster_setup.features.packages.bundle.rpm_sources import Source
from cluster_setup.features.packages.bundle.state import PackageState

_DEPENDENCY_KEYS = {
    "provide": solv.SOLVABLE_PROVIDES,
    "file": solv.SOLVABLE_PROVIDES,
    "require": solv.SOLVABLE_REQUIRES,
    "conflict": solv.SOLVABLE_CONFLICTS,
    "obsolete": solv.SOLVABLE_OBSOLETES,
}


@dataclass(frozen=True)
class _Loaded:
    """A source in the pool, with the mirror that it came from and its decompressed primary.xml."""

    source: Source
    root: str
    primary: Path


class Rpm(Family[Source]):
    """The packages that dnf or yum could install on one system."""

    suffix = ".rpm"

    def __init__(self, web: Downloader, scratch: Path, architecture: str, release: str) -> None:
        super().__init__(web, scratch)
        self.pool.setarch(architecture)
        self.pool.set_flag(solv.Pool.POOL_FLAG_IMPLICITOBSOLETEUSESCOLORS, 1)  # i686 may stand beside x86_64.
        self._variables = {"arch": architecture, "basearch": architecture, "releasever": release.partition(".")[0]}
        self._loaded: dict[int, _Loaded] = {}
        self._modular: list[int] = []

    def sources(self, state: PackageState, repositories: Iterable[Repository]) -> Iterator[Source]:
        variables = dict(self._variables)
        if release := re.search(r"(?m)^provide system-release\(releasever\) = (\S+)", state.section("installed")):
            variables["releasever"] = release[1]
        variables |= {name: text.strip() for name, text in state.sections("variable").items()}
        yield from rpm_sources.of_node(state, variables)
        yield from (rpm_sources.of_inventory(each, variables) for each in repositories)

    def load(self, source: Source) -> None:
        *others, last = rpm_sources.mirrors(source, self.web)
        for root in others:
            with suppress(SourceError, DownloadError):
                return self._load(source, root)
        return self._load(source, last)

    def _load(self, source: Source, root: str) -> None:
        metadata, repo = rpm_sources.metadata(root, self.web), self.pool.add_repo(source.name)
        repo.priority = -source.priority
        primary = self.scratch / f"primary-{repo.id}.xml"
        try:
            self._read(repo, metadata["primary"], primary, 0)
            if "filelists" in metadata:  # A package may depend on any path.
                self._read(repo, metadata["filelists"], self.scratch / "files.xml", solv.Repo.REPO_EXTEND_SOLVABLES)
        except (SourceError, DownloadError):
            repo.empty()
            raise
        self._loaded[repo.id] = _Loaded(source, root, primary)
        self._modular += [package.id for package in repo.solvables if ".module" in package.evr]

    def _read(self, repo: Any, indexed: IndexedFile, path: Path, flags: int) -> None:
        with path.open("wb") as target:
            decompress(indexed.url, indexed.fetch(self.web), target)
        with closing(solv.xfopen(str(path))) as file:
            if not repo.add_rpmmd(file, None, flags):
                raise SourceError(f"{indexed.url} cannot be read: {self.pool.errstr}")

    def add_installed(self, repo: Any, state: PackageState) -> list[Solvable]:
        self._add(repo, state.section("installed").splitlines())
        return []

    def add_file(self, repo: Any, path: Path) -> Solvable:
        return self._add(repo, rpm_header.describe(path))

    def installed_provider(self, name: str) -> str:
        providers = self.pool.whatprovides(self.pool.Dep(name))  # Such as curl-minimal for curl.
        return next((package.name for package in providers if package.isinstalled()), name)

    def policy(self) -> Iterator[Any]:
        job = solv.Job
        # Otherwise the newest of a module's streams would beat the distribution's default.
        yield from (self.pool.Job(job.SOLVER_DISFAVOR | job.SOLVER_SOLVABLE, each) for each in self._modular)
        for kernel in ("kernel", "kernel-devel", "installonlypkg(kernel)", "installonlypkg(kernel-module)"):
            yield self.pool.Job(job.SOLVER_MULTIVERSION | job.SOLVER_SOLVABLE_PROVIDES, self.pool.str2id(kernel))

    def file_of(self, package: Solvable) -> IndexedFile:
        root = package.lookup_str(solv.SOLVABLE_MEDIABASE) or self._loaded[package.repo.id].root
        url = f"{root.rstrip('/')}/{parse.quote(package.lookup_location()[0] or '')}"
        checksum = package.lookup_checksum(solv.SOLVABLE_CHECKSUM)
        return IndexedFile(url, checksum.typestr(), checksum.hex()) if checksum else IndexedFile(url, "", "")

    def index(self, files: Sequence[tuple[Solvable, str]]) -> dict[str, bytes]:
        entries: dict[bool, list[Element]] = {True: [], False: []}
        keys: list[bytes] = []
        for repo, loaded in self._loaded.items():
            from_repo = [(package, file) for package, file in files if package.repo.id == repo]
            wanted = {self.file_of(package).checksum: (file, _required_paths(package)) for package, file in from_repo}
            if wanted:
                entries[loaded.source.signed] += rpm_index.entries(loaded.primary, wanted)
                keys += map(self._key, loaded.source.keys if loaded.source.signed else ())
        return rpm_index.index(entries[True], entries[False], list(dict.fromkeys(filter(None, keys))))

    def _key(self, key: bytes | str) -> bytes:
        return key if isinstance(key, bytes) else self.web.fetch(key).read_bytes()

    def _add(self, repo: Any, lines: Iterable[str]) -> Solvable:
        """Add the packages that the lines describe, in the survey's format, and return the last."""
        package = None
        for kind, _, rest in (line.partition(" ") for line in lines):
            if kind == "package":
                package = repo.add_solvable()
                package.name, version, package.arch = rest.split()
                package.evr = version.removeprefix("0:")
            elif package and kind in _DEPENDENCY_KEYS and not rest.startswith("rpmlib("):
                package.add_deparray(_DEPENDENCY_KEYS[kind], self._dependency(rest.strip()))
        return package

    def _dependency(self, text: str) -> Any:
        if text.startswith("("):
            return self.pool.parserpmrichdep(text)
        if found := re.fullmatch(r"(\S+) ([<=>]+) (?:0:)?(\S+)", text):
            return self.pool.Dep(found[1]).Rel(sum(OPERATORS[sign] for sign in found[2]), self.pool.Dep(found[3]))
        return self.pool.Dep(text)


def _required_paths(package: Solvable) -> list[str]:
    """Return the package's files that some package depends on. libsolv has added those to what it provides."""
    provides = map(str, package.lookup_deparray(solv.SOLVABLE_PROVIDES, 0))
    return [each for each in provides if each.startswith("/")]
