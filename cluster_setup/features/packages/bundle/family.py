"""The interface that the deb and rpm families share, and their common handling of index files."""

import bz2
import gzip
import hashlib
import lzma
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from shutil import copyfileobj
from typing import IO, Any, Generic, TypeVar

import solv
import zstandard

from cluster_setup.core.bundle.web import Downloader, DownloadError
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.features.packages.bundle.state import PackageState

Solvable = Any
Source = TypeVar("Source")
_OPENERS: Mapping[str, Callable[..., Any]] = {
    ".xz": lzma.open,
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".zst": zstandard.open,
}
COMPRESSION_SUFFIXES = (*_OPENERS, "")
OPERATORS = {"<": solv.REL_LT, "=": solv.REL_EQ, ">": solv.REL_GT}


class SourceError(ClusterSetupError):
    """One source cannot be used. The others may suffice."""


@dataclass(frozen=True)
class IndexedFile:
    """A file whose URL and checksum an index lists."""

    url: str
    algorithm: str
    checksum: str

    def fetch(self, web: Downloader) -> Path:
        """Download the file, verify its checksum, and return its path."""
        if self.algorithm not in hashlib.algorithms_guaranteed or not self.checksum.isalnum():
            raise DownloadError(self.url, "the repository's index gives no usable checksum for it")
        if self.algorithm == "sha256":
            return web.fetch(self.url, self.checksum)
        path = web.fetch(self.url)
        if (found := hashlib.new(self.algorithm, path.read_bytes()).hexdigest()) != self.checksum:
            raise DownloadError(self.url, f"the file's {self.algorithm} is {found}, not {self.checksum}")
        return path


def decompress(url: str, path: Path, target: IO[bytes]) -> None:
    """Decompress a downloaded index into `target`, and rewind that. The URL's suffix says how it is compressed.

    libsolv's wheel (0.7.39) opens gzip, but not xz, bzip2 or zstd.
    """
    try:
        with _OPENERS.get(PurePosixPath(url).suffix, open)(path, "rb") as file:
            copyfileobj(file, target)
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zstandard.ZstdError) as error:
        raise SourceError(f"{url} cannot be read: {error}") from None
    target.seek(0)


class Family(ABC, Generic[Source]):
    """A libsolv pool of all that one system can install. There is a subclass for each package format."""

    suffix: str
    """The suffix of a package file."""

    def __init__(self, web: Downloader, scratch: Path) -> None:
        self.web, self.scratch = web, scratch
        self.pool = solv.Pool()

    @abstractmethod
    def sources(self, state: PackageState, repositories: Iterable[Repository]) -> Iterable[Source]:
        """Return the node's own sources and the inventory's. They are hashable, and `str` names one."""

    @abstractmethod
    def load(self, source: Source) -> None:
        """Add the source's packages to the pool, or raise SourceError or DownloadError."""

    @abstractmethod
    def add_installed(self, repo: Any, state: PackageState) -> list[Solvable]:
        """Add the node's installed packages to `repo`, and return those that the administrator holds."""

    def add_file(self, repo: Any, path: Path) -> Solvable:
        """Add a package file of the controller's to `repo`, and return it."""
        raise ClusterSetupError(f"{path.name} is an rpm file, which these nodes cannot install.")

    def installed_provider(self, name: str) -> str:
        """Return the name of an installed package that provides `name` and counts as it, or else `name`."""
        return name

    def reword_problem(self, problem: str) -> str:
        """Return libsolv's description of a problem with the names and versions that the user knows."""
        return problem

    def policy(self) -> Iterable[Any]:
        """Return the solver jobs that every solution obeys."""
        return ()

    @abstractmethod
    def file_of(self, package: Solvable) -> IndexedFile:
        """Return the package's URL and checksum."""

    @abstractmethod
    def index(self, files: Sequence[tuple[Solvable, str]]) -> dict[str, bytes]:
        """Return the metadata files, by path, of a repository that has these packages under these file names."""
