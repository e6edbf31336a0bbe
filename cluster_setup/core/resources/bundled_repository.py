"""The system packages that a bundle holds for one system, and how they become a repository on a node."""

from collections.abc import Collection
from functools import cache
from io import BufferedReader, RawIOBase, UnsupportedOperation
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel

from cluster_setup.core.bundle.archive import Archive
from cluster_setup.core.remote import Remote
from cluster_setup.core.shell import Shell, lines, sh

SYSTEM = sh(
    r"""(set +u
    # shellcheck source=/dev/null
    . /etc/os-release; echo "$ID-$VERSION_ID-$(uname -m)" | tr -c 'A-Za-z0-9._\n-' _)"""
)
"""Prints the node's own name for its system. Rocky and Alma are one `Distro`, but do not share their packages."""


class Item(BaseModel, defer_build=True):
    name: str
    file: str
    """As the index calls it."""

    @property
    def member(self) -> str:
        return f"packages/pool/{self.file}"


class BundledRepository(BaseModel, defer_build=True):
    index: dict[str, str]
    """The repository's files other than packages, in base64, by their paths in it."""
    items: list[Item]

    def laid_out(self, directory: str) -> Shell:
        """Put the index in a directory, and name that "$stock"."""
        files = (
            sh(
                'mkdir -p "$stock"/{parent}; printf %s {encoded} | base64 -d >"$stock"/{path}',
                parent=PurePosixPath(path).parent,
                encoded=encoded,
                path=path,
            )
            for path, encoded in self.index.items()
        )
        return lines(sh("stock={directory}", directory=directory), *files)

    def upload(self, bundle: Archive, names: Collection[str], node: Remote, directory: str) -> None:
        """The packages of those names, in one transfer. They lie end to end, because a minimal RHEL has no tar."""
        items = [item for item in self.items if item.name in names]
        sizes, whole = bundle.manifest.members, f"{directory}/joined"
        with BufferedReader(_Joined(bundle, [item.member for item in items])) as joined:
            node.upload(joined, whole)
        cuts = (
            sh("head -c {size} >{path}", size=sizes[item.member].size, path=f"{directory}/{item.file}")
            for item in items
        )
        node.check(lines(sh("exec <{whole}; rm {whole}", whole=whole), *cuts), timeout=600)


class _Joined(RawIOBase):
    """Members as one stream. A copy on disk for each of a hundred nodes would fill the controller's."""

    name = "the bundle's system packages"

    def __init__(self, bundle: Archive, members: list[str]) -> None:
        self._bundle, self._members = bundle, members
        self.seek(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        """pyinfra rewinds it before each attempt."""
        if offset or whence:
            raise UnsupportedOperation("it can only be rewound")
        self._rest = map(self._bundle.open, self._members)
        self._file, self._position = next(self._rest, None), 0
        return 0

    def readinto(self, buffer: Any) -> int:
        while self._file:
            if chunk := self._file.read(len(buffer)):
                buffer[: len(chunk)] = chunk
                self._position += len(chunk)
                return len(chunk)
            self._file = next(self._rest, None)
        return 0


def repository_member(system: str) -> str:
    return f"packages/{system}/stock.json"


def needs_member(system: str, file: str) -> str:
    """An empty member, which says that the stock has what an rpm file of the inventory depends on."""
    return f"packages/{system}/needs/{file}"


@cache
def repository_in(bundle: Archive, system: str) -> BundledRepository | None:
    member = repository_member(system)
    return BundledRepository.model_validate_json(bundle.read(member)) if member in bundle else None
