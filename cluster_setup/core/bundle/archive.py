"""The file that `bundle` makes: a zip without compression, whose manifest has a version and every member's checksum."""

import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO

from pydantic import BaseModel, Field, ValidationError

from cluster_setup.core.errors import UsageError
from cluster_setup.core.whole_file import replacing

FORMAT = 1
REMAKE_FIX = "Make the bundle again, from this inventory and a new survey of the nodes."
_MANIFEST = "manifest.json"
_CHUNK = 1 << 20


class Member(BaseModel, defer_build=True):
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    size: int


class Versioned(BaseModel, defer_build=True):
    format: int


class Manifest(Versioned):
    made_by: str
    systems: dict[str, str]
    """What each node ran, such as "debian 12 x86_64"."""
    members: dict[str, Member]


def checksum(file: IO[bytes]) -> str:
    found = sha256()
    while chunk := file.read(_CHUNK):
        found.update(chunk)
    return found.hexdigest()


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return checksum(file)


class Archive:
    """Nothing is read until it is needed, so a command that installs nothing works without the file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        try:
            return zipfile.ZipFile(self.path)
        except OSError as error:
            raise UsageError(f"bundle: {self.path} cannot be read: {error.strerror}") from None
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise UsageError(f"bundle: {self.path} is no bundle, or only a part of one. Copy it again.") from None

    @cached_property
    def manifest(self) -> Manifest:
        try:
            text = self._zip.read(_MANIFEST)
            if (version := Versioned.model_validate_json(text).format) > FORMAT:
                raise UsageError(f"bundle: {self.path} has format {version}, which needs a newer cluster-setup.")
            return Manifest.model_validate_json(text)
        except (*_DAMAGE, ValidationError):
            raise UsageError(f"bundle: {self.path} is no bundle, or its manifest is damaged. Copy it again.") from None

    def __contains__(self, name: str) -> bool:
        return name in self.manifest.members

    def open(self, name: str) -> IO[bytes]:
        return self._zip.open(name)

    def read(self, name: str) -> bytes:
        """For a small member, which may be needed before the whole has been checked."""
        self.require_intact(name)
        return self._zip.read(name)

    def require_intact(self, name: str) -> None:
        if not self.is_intact(name):
            raise UsageError(f"bundle: {self.path} is damaged, at {name}. Copy it again.")

    def is_intact(self, name: str) -> bool:
        try:
            expected = self.manifest.members[name].sha256
            with self.open(name) as file:
                return checksum(file) == expected
        except _DAMAGE:
            return False


_DAMAGE = (KeyError, OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile)


class Packer:
    """A name that is added again keeps its first content."""

    def __init__(self, zipped: zipfile.ZipFile, scratch: Path) -> None:
        self._zip, self._scratch = zipped, scratch
        self.members: dict[str, Member] = {}

    def add(self, name: str, path: Path) -> None:
        with path.open("rb") as file:
            self._copy(name, file)

    def add_bytes(self, name: str, content: bytes) -> None:
        if name not in self.members:
            self._zip.writestr(name, content)
            self.members[name] = Member(sha256=sha256(content).hexdigest(), size=len(content))

    def add_tar(self, name: str, files: Mapping[str, Path]) -> None:
        """Files or folders, by their names inside it. A node gets them in one transfer."""
        with TemporaryFile(dir=self._scratch) as file:
            with tarfile.open(fileobj=file, mode="w") as tar:
                for inner, path in files.items():
                    tar.add(path, inner, filter=_public)
            file.seek(0)
            self._copy(name, file)

    def _copy(self, name: str, file: IO[bytes]) -> None:
        if name not in self.members:
            self.members[name] = Member(sha256=checksum(file), size=file.tell())
            file.seek(0)
            with self._zip.open(name, "w", force_zip64=True) as member:
                copyfileobj(file, member, _CHUNK)


def _public(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "root", "root"
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


@contextmanager
def packing(path: Path, made_by: str, systems: dict[str, str]) -> Iterator[Packer]:
    """An earlier file of that name stays until this one is whole."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as zipped:
        packer = Packer(zipped, path.parent)
        yield packer
        manifest = Manifest(format=FORMAT, made_by=made_by, systems=systems, members=packer.members)
        zipped.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
