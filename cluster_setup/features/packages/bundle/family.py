"""What the two formats of package have in common."""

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

from cluster_setup.core.bundle.web import DownloadError, Web
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.features.packages.bundle.state import State

Solvable = Any
Source = TypeVar("Source")
_OPENERS: Mapping[str, Callable[..., Any]] = {
    ".xz": lzma.open,
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".zst": zstandard.open,
}
ENDINGS = (*_OPENERS, "")


class SourceError(ClusterSetupError):
    """One source cannot be used. The others may suffice."""


@dataclass(frozen=True)
class IndexedFile:
    """A file that an index vouches for."""

    url: str
    algorithm: str
    checksum: str

    def fetch(self, web: Web) -> Path:
        if self.algorithm not in hashlib.algorithms_guaranteed or not self.checksum.isalnum():
            raise DownloadError(self.url, "its index gives no usable checksum")
        if self.algorithm == "sha256":
            return web.fetch(self.url, self.checksum)
        path = web.fetch(self.url)
        if (found := hashlib.new(self.algorithm, path.read_bytes()).hexdigest()) != self.checksum:
            raise DownloadError(self.url, f"its {self.algorithm} is {found}, not {self.checksum}")
        return path


def expand(url: str, path: Path, target: IO[bytes]) -> None:
    """Write out a downloaded index, whose URL says how it is compressed."""
    try:
        with _OPENERS.get(PurePosixPath(url).suffix, open)(path, "rb") as file:
            copyfileobj(file, target)
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zstandard.ZstdError) as error:
        raise SourceError(f"{url} cannot be read: {error}") from None
    target.seek(0)


class Family(ABC, Generic[Source]):
    """All that one system can install, as libsolv sees it."""

    ending: str

    def __init__(self, web: Web, scratch: Path) -> None:
        self.web, self.scratch = web, scratch
        self.pool = solv.Pool()

    @abstractmethod
    def sources(self, state: State, repositories: Iterable[Repository]) -> Iterable[Source]:
        """The node's own and the inventory's. They are hashable, and `str` names one."""

    @abstractmethod
    def load(self, source: Source) -> None:
        """Add its packages to the pool, or raise SourceError or DownloadError."""

    @abstractmethod
    def add_installed(self, repo: Any, state: State) -> list[Solvable]:
        """Return those that the administrator holds."""

    def add_file(self, repo: Any, path: Path) -> Solvable:
        raise ClusterSetupError(f"{path.name} is an rpm file, which these nodes cannot install.")

    def standing_for(self, name: str) -> str:
        """The name of the package that counts as this one on the node that is installed in the pool."""
        return name

    def in_own_terms(self, problem: str) -> str:
        """What libsolv says, for people."""
        return problem

    def policy(self) -> Iterable[Any]:
        """Jobs that every solution obeys."""
        return ()

    @abstractmethod
    def file_of(self, package: Solvable) -> IndexedFile: ...

    @abstractmethod
    def index(self, files: Sequence[tuple[Solvable, str]]) -> dict[str, bytes]:
        """The metadata of a repository with these packages under these names, by path."""
