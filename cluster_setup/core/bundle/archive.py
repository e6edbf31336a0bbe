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
_READ_ERRORS = (KeyError, OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile)


class Member(BaseModel, defer_build=True):
    """The manifest's entry for one file in the bundle."""

    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    size: int


class Versioned(BaseModel, defer_build=True):
    """A stored file's format version, which is read first so that a newer format is not reported as damage."""

    format: int


class Manifest(Versioned):
    made_by: str
    systems: dict[str, str]
    """The system of each node, such as "debian 12 x86_64", by node name."""
    members: dict[str, Member]


def checksum(file: IO[bytes]) -> str:
    """Return the SHA-256 of the rest of the file, in hexadecimal."""
    hasher = sha256()
    while chunk := file.read(_CHUNK):
        hasher.update(chunk)
    return hasher.hexdigest()


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return checksum(file)


class Archive:
    """An existing bundle. It is opened at first use, so a command that installs nothing works without the file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        try:
            return zipfile.ZipFile(self.path)
        except OSError as error:
            raise UsageError(f"bundle: {self.path} cannot be read: {error.strerror}") from None
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise UsageError(f"bundle: {self.path} is not a bundle, or is incomplete. Copy it again.") from None

    @cached_property
    def manifest(self) -> Manifest:
        try:
            text = self._zip.read(_MANIFEST)
            if (version := Versioned.model_validate_json(text).format) > FORMAT:
                raise UsageError(f"bundle: {self.path} has format {version}, which needs a newer cluster-setup.")
            return Manifest.model_validate_json(text)
        except (*_READ_ERRORS, ValidationError):
            raise UsageError(f"bundle: {self.path} is not a bundle, or has a bad manifest. Copy it again.") from None

    def __contains__(self, name: str) -> bool:
        return name in self.manifest.members

    def open(self, name: str) -> IO[bytes]:
        return self._zip.open(name)

    def read(self, name: str) -> bytes:
        """Verify a small member and return it. It may be needed before the whole bundle has been verified."""
        self.require_intact(name)
        return self._zip.read(name)

    def require_intact(self, name: str) -> None:
        if not self.is_intact(name):
            raise UsageError(f"bundle: {self.path} is damaged, at {name}. Copy it again.")

    def is_intact(self, name: str) -> bool:
        """Return whether the member can be read and has the checksum that the manifest gives."""
        try:
            expected = self.manifest.members[name].sha256
            with self.open(name) as file:
                return checksum(file) == expected
        except _READ_ERRORS:
            return False


class BundleWriter:
    """Writes the members of a new bundle. A name that is added again keeps its first content."""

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
        """Add a tar of files or folders, keyed by their names inside it, so that a node gets them in one transfer."""
        with TemporaryFile(dir=self._scratch) as file:
            with tarfile.open(fileobj=file, mode="w") as tar:
                for inner, path in files.items():
                    tar.add(path, inner, filter=_root_owned_and_readable)
            file.seek(0)
            self._copy(name, file)

    def _copy(self, name: str, file: IO[bytes]) -> None:
        if name not in self.members:
            self.members[name] = Member(sha256=checksum(file), size=file.tell())
            file.seek(0)
            with self._zip.open(name, "w", force_zip64=True) as member:
                copyfileobj(file, member, _CHUNK)


def _root_owned_and_readable(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "root", "root"
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


@contextmanager
def packing(path: Path, made_by: str, systems: dict[str, str]) -> Iterator[BundleWriter]:
    """Yield the writer of a new bundle, then write the manifest. A file at `path` is replaced only on success."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as zipped:
        writer = BundleWriter(zipped, path.parent)
        yield writer
        manifest = Manifest(format=FORMAT, made_by=made_by, systems=systems, members=writer.members)
        zipped.writestr(_MANIFEST, manifest.model_dump_json(indent=1))
