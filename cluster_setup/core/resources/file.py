"""Files and directories that are wholly ours, and the one way in which any file is written."""

from base64 import b64encode
from dataclasses import dataclass, field
from difflib import unified_diff
from functools import lru_cache
from hashlib import sha256

from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.file_probe import FileProbe
from cluster_setup.core.resources.patch import hunks_between, patching
from cluster_setup.core.resources.resource import NOTHING, Difference, Resource
from cluster_setup.core.shell import Shell, lines, sh, sh_file
from cluster_setup.core.text import printable

HEADER = "# Written by cluster-setup, which undoes any edits."
USERS_LIMIT = 4 << 20
"""The most bytes that are read of a user's file. The keys of 4,000 nodes take a tenth of that."""
_ROOTS_LIMIT = 1 << 30

ENTER = sh_file(__name__, "enter.sh")
"""Defines `enter PATH`, by which root goes to a directory without following a user's link."""


@lru_cache(64)  # Every node has the same slurm.conf, with a line for each.
def digest(text: str) -> str:
    """Return the text's SHA-256, in hexadecimal."""
    return sha256(text.encode(errors="surrogateescape")).hexdigest()


def read_script(path: str, user: str = "root") -> Shell:
    """Return shell text that prints the file, or nothing if it is missing. `user` decides the size limit."""
    return sh_file(__name__, "read_file.sh", path=path, limit=_ROOTS_LIMIT if user == "root" else USERS_LIMIT)


def read(node: Remote, path: str, user: str = "root") -> str:
    """Return the file's content, which is empty if there is no such file. Raise NodeError if it cannot be read."""
    return node.check(read_script(path, user), user=user)


def write_script(path: str, text: str, attributes: Shell) -> Shell:
    """Return shell text that writes beside `path`, lets `attributes` set up "$new", and renames.

    It is a subshell, which `attributes` may leave with `exit`. Never put it where errors do not stop the shell.
    """
    content = b64encode(text.encode(errors="surrogateescape")).decode()
    return sh("({write}\n)", write=sh_file(__name__, "write_file.sh", path=path, content=content, prepare=attributes))


def text_diff(path: str, old: str, new: str, context: int = 3) -> str:
    return printable("\n".join(unified_diff(old.splitlines(), new.splitlines(), path, path, n=context, lineterm="")))


def text_of(*content: str) -> str:
    """Join the lines into a file's text, below the header that warns against editing it."""
    return "".join(f"{line}\n" for line in (HEADER, *content))


@dataclass(frozen=True)
class File(Resource):
    """A file that root owns, with exactly this content and mode."""

    path: str
    content: str | None = field(repr=False)
    """If this is None, the file should not exist."""
    mode: int = 0o644
    then: Shell = NOTHING
    """A command to run after a change."""

    def probe(self) -> Script:
        return FileProbe.of(self.path)

    def compare(self, seen: str) -> Difference | None:
        if self.content is None:
            return Difference(f"remove {self.path}") if seen else None
        if not seen:
            return Difference(f"create {self.path}")
        mode, owner, checksum, _ = seen.split()
        if checksum != digest(self.content):
            return Difference(f"update {self.path}", update=True)
        if (int(mode, 8), owner) != (self.mode, "0"):
            return Difference(f"give {self.path} owner root and mode {self.mode:o}")
        return None

    def apply(self, node: Remote, seen: str) -> None:
        if self.content is None:
            node.check(lines(sh("rm {path}", path=self.path), self.then))
        elif not (self.membership and seen and self._patch(node, self.content, seen)):
            node.check(self._writing(self.content))

    def _writing(self, text: str, prepare: Shell = NOTHING) -> Shell:
        attributes = sh('chmod {mode} "$new"', mode=f"{self.mode:o}")
        return lines(write_script(self.path, text, lines(prepare, attributes)), self.then)

    def _patch(self, node: Remote, text: str, seen: str) -> bool:
        """Send only the lines that differ, and return whether that has worked."""
        hunks = node.fleet.once((self.path, seen, text), lambda: hunks_between(read(node, self.path), text))
        return node.run(self._writing("", patching(hunks, digest(text)))).ok

    def diff(self, node: Remote) -> str:
        return text_diff(self.path, read(node, self.path), self.content or "")

    def reload(self) -> Shell:
        return self.then

    def writes(self) -> str:
        return self.path


@dataclass(frozen=True)
class Directory(Resource):
    path: str
    owner: str
    mode: int

    def probe(self) -> Script:
        return Script(sh("[ ! -d {path} ] || stat -Lc '%a %U' {path}", path=self.path))

    def compare(self, seen: str) -> Difference | None:
        if not seen:
            return Difference(f"create {self.path}")
        if seen.split() != [f"{self.mode:o}", self.owner]:
            return Difference(f"give {self.path} owner {self.owner} and mode {self.mode:o}")
        return None

    def apply(self, node: Remote, seen: str) -> None:
        # Five digits, or chmod leaves a directory's set-group-ID bit as it is.
        change = sh(
            "enter {path}; chown {owner}: .; chmod {mode} .", path=self.path, owner=self.owner, mode=f"{self.mode:05o}"
        )
        node.check(lines(ENTER, change))


@dataclass(frozen=True)
class Secret(Resource):
    """A private file that is the same as on the node `origin`. It passes through memory and standard input only."""

    path: str
    owner: str
    origin: str
    checksum: str = field(repr=False)

    def probe(self) -> Script:
        return Script(sh("[ ! -e {path} ] || { stat -Lc '%a %U' {path} && sha256sum <{path}; }", path=self.path))

    def compare(self, seen: str) -> Difference | None:
        if self.checksum not in seen:
            return Difference(f"copy {self.path} from {self.origin}")
        if seen.split()[:2] not in (["600", self.owner], ["400", self.owner]):
            return Difference(f"give {self.path} owner {self.owner} and mode 600")
        return None

    def apply(self, node: Remote, seen: str) -> None:
        content = read(node.fleet[self.origin], self.path)
        if digest(content) != self.checksum:
            raise NodeError(f"{self.path} on {self.origin} changed during this run, so it was not copied")
        keep_first = sh(
            """first=$path.before-cluster-setup
            [ ! -e "$path" ] || [ -e "$first" ] || cp -p "$path" "$first" || { rm -f "$first"; exit 1; }"""
        )
        node.check(write_script(self.path, content, lines(sh('chown {owner}: "$new"', owner=self.owner), keep_first)))

    def writes(self) -> str:
        return self.path
