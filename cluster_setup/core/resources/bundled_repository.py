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
"""Prints a name such as debian-12-x86_64. A `Distro` is too coarse: Rocky and Alma do not share their packages."""


class BundledPackage(BaseModel, defer_build=True):
    name: str
    file: str
    """The file's name in the repository's index."""

    @property
    def member(self) -> str:
        return f"packages/pool/{self.file}"


class BundledRepository(BaseModel, defer_build=True):
    """One system's package repository, as it is stored in a bundle."""

    index: dict[str, str]
    """The repository's files other than packages, in base64, by their paths in it."""
    items: list[BundledPackage]

    def index_script(self, directory: str) -> Shell:
        """Return shell text that writes the index into a directory, and sets "$stock" to that directory."""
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
        """Upload the named packages in one transfer. They are simply concatenated, since a minimal RHEL has no tar."""
        items = [item for item in self.items if item.name in names]
        members, whole = bundle.manifest.members, f"{directory}/joined"
        with BufferedReader(_Concatenation(bundle, [item.member for item in items])) as joined:
            node.upload(joined, whole)
        cuts = (
            sh("head -c {size} >{path}", size=members[item.member].size, path=f"{directory}/{item.file}")
            for item in items
        )
        node.check(lines(sh("exec <{whole}; rm {whole}", whole=whole), *cuts), timeout=600)


class _Concatenation(RawIOBase):
    """Members of a bundle as one stream. A temporary file for each of 100 nodes would fill the controller's disk."""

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
        """Rewind the stream, as pyinfra does before each attempt to upload it."""
        if offset or whence:
            raise UnsupportedOperation("this stream can only be rewound")
        self._remaining = map(self._bundle.open, self._members)
        self._file, self._position = next(self._remaining, None), 0
        return 0

    def readinto(self, buffer: Any) -> int:
        while self._file:
            if chunk := self._file.read(len(buffer)):
                buffer[: len(chunk)] = chunk
                self._position += len(chunk)
                return len(chunk)
            self._file = next(self._remaining, None)
        return 0


def repository_member(system: str) -> str:
    """Return the name of the member that holds the system's `BundledRepository`."""
    return f"packages/{system}/stock.json"


def dependencies_marker(system: str, file: str) -> str:
    """Return the name of an empty member, which marks that the bundle has what an inventory's rpm file depends on."""
    return f"packages/{system}/needs/{file}"


@cache
def repository_in(bundle: Archive, system: str) -> BundledRepository | None:
    member = repository_member(system)
    return BundledRepository.model_validate_json(bundle.read(member)) if member in bundle else None
