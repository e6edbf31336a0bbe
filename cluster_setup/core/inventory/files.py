"""Resolve the inventory's paths on the controller. A file that is missing here may have a copy in the bundle."""

import os
import tarfile
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib import parse

from cluster_setup.core.bundle.archive import Archive

_CARRIED = "files/"


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cluster-setup")


def bundled_file_member(written: str) -> str:
    """Return the name of the bundle's member that holds a file, given its path as the inventory writes it."""
    return _CARRIED + parse.quote(written, safe="")


class Files:
    """Finds the files that an inventory names, and records them for `bundle`."""

    def __init__(self, directory: Path, bundle: object = None) -> None:
        """Resolve paths from `directory`. `bundle` is the value of that setting, not yet validated."""
        self.directory = directory
        self.used: dict[str, Path] = {}
        """The files found so far, by their paths as written."""
        path = directory / os.path.expanduser(str(bundle).strip())  # noqa: PTH111 (Path.expanduser can raise.)
        self._bundle = Archive(path) if bundle and os.path.isfile(path) else None  # noqa: PTH113
        self.hint = f", and no bundle {path}" if bundle and not self._bundle else ""
        """Text to append to the message about a missing file."""

    def find(self, written: str) -> Path:
        """Return the path of a file or folder. If only the bundle has it, unpack that copy and return its path."""
        path, written = self.directory / Path(written).expanduser(), os.path.normpath(written)
        if self._bundle and not os.path.lexists(path) and bundled_file_member(written) in self._bundle:
            path = _unpacked(self._bundle, bundled_file_member(written)) / os.path.basename(written)  # noqa: PTH119
        # Never bundle a folder that holds the inventory: the site has it already, and it may hold keys and bundles.
        if not Path(os.path.realpath(self.directory)).is_relative_to(os.path.realpath(path)):
            self.used[written] = path
        return path

    def matching(self, pattern: str) -> list[str]:
        """Return the paths that match a glob, as an inventory would write them.

        The inventory's own directory is not part of the pattern, even if its name has wildcards.
        """
        found = glob(str(Path(pattern).expanduser()), root_dir=self.directory)  # noqa: PTH207
        if pattern.startswith("~/"):
            found = [f"~/{os.path.relpath(each, Path.home())}" for each in found]
        if self._bundle and not found:
            members = (name for name in self._bundle.manifest.members if name.startswith(_CARRIED))
            carried = [parse.unquote(name.removeprefix(_CARRIED)) for name in members]
            wanted = os.path.normpath(pattern)
            found = [each for each in carried if fnmatchcase(each, wanted) and each.count("/") == wanted.count("/")]
        return sorted(found)


def _unpacked(bundle: Archive, member: str) -> Path:
    target = cache_directory() / "carried" / bundle.manifest.members[member].sha256
    if not target.exists():
        bundle.require_intact(member)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=target.parent) as scratch, bundle.open(member) as file:
                with tarfile.open(fileobj=file, mode="r|") as tar:
                    tar.extraction_filter = getattr(tarfile, "tar_filter", None)  # Debian 12's Python has no filters.
                    tar.extractall(Path(scratch, "new"))
                with suppress(OSError):  # Another run has been quicker.
                    Path(scratch, "new").rename(target)
        except (OSError, tarfile.TarError) as error:
            raise ValueError(f"the bundle's copy of the file cannot be unpacked in {target.parent}: {error}") from None
    return target
