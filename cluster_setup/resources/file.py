"""Files and directories that are wholly ours, and the one way in which any file is written."""

from base64 import b64encode
from dataclasses import dataclass, field
from difflib import unified_diff
from functools import lru_cache
from hashlib import sha256
from shlex import quote

from cluster_setup.engine import Remote, Script
from cluster_setup.resources.file_probe import FileProbe
from cluster_setup.resources.resource import Difference, Resource
from cluster_setup.text import printable

HEADER = "# Written by cluster-setup, which undoes any edits."


@lru_cache(64)  # Every node has the same slurm.conf, with a line for each.
def digest(text: str) -> str:
    return sha256(text.encode(errors="surrogateescape")).hexdigest()


def read(node: Remote, path: str, user: str = "root") -> str:
    return node.check(f"[ ! -e {quote(path)} ] || cat {quote(path)}", user=user)


def write_script(path: str, text: str, attributes: str) -> str:
    """Shell text that writes beside `path`, lets `attributes` set up "$new", and renames. It needs `set -e`."""
    encoded = b64encode(text.encode(errors="surrogateescape")).decode()
    return f"""
        path=$(readlink -m {quote(path)})
        mkdir -p "${{path%/*}}"
        new=$(mktemp "${{path%/*}}/.cluster-setup.XXXXXX")
        trap 'rm -f "$new"' EXIT
        printf %s '{encoded}' | base64 -d >"$new"
        {attributes}
        sync "$new"
        # A container's /etc/hosts is a mount point, which nothing can be renamed onto.
        if mountpoint -q "$path"; then cat "$new" >"$path"; else mv -f "$new" "$path"; fi
        [ ! -e /sys/fs/selinux/enforce ] || [ "$(id -u)" != 0 ] || restorecon "$path"
    """


def text_diff(path: str, old: str, new: str, context: int = 3) -> str:
    return printable("\n".join(unified_diff(old.splitlines(), new.splitlines(), path, path, n=context, lineterm="")))


def text_of(*lines: str) -> str:
    return "".join(f"{line}\n" for line in (HEADER, *lines))


@dataclass(frozen=True)
class File(Resource):
    path: str
    content: str | None = field(repr=False)
    """None: the file should not exist."""
    mode: int = 0o644
    then: str = ""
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
            node.check(f"rm {quote(self.path)}\n{self.then}")
        else:
            node.check(write_script(self.path, self.content, f'chmod {self.mode:o} "$new"') + self.then)

    def diff(self, node: Remote) -> str:
        return text_diff(self.path, read(node, self.path), self.content or "")

    def reload(self) -> str:
        return self.then

    def writes(self) -> str:
        return self.path


@dataclass(frozen=True)
class Directory(Resource):
    path: str
    owner: str
    mode: int

    def probe(self) -> Script:
        return Script(f"[ ! -d {quote(self.path)} ] || stat -Lc '%a %U' {quote(self.path)}")

    def compare(self, seen: str) -> Difference | None:
        if not seen:
            return Difference(f"create {self.path}")
        if seen.split() != [f"{self.mode:o}", self.owner]:
            return Difference(f"give {self.path} owner {self.owner} and mode {self.mode:o}")
        return None

    def apply(self, node: Remote, seen: str) -> None:
        path = quote(self.path)
        # Five digits, or chmod leaves a directory's set-group-ID bit as it is.
        node.check(f"mkdir -p {path}; chown {quote(self.owner)}: {path}; chmod {self.mode:05o} {path}")


@dataclass(frozen=True)
class Secret(Resource):
    """A private file that is the same as on the node `origin`. It passes through memory and standard input only."""

    path: str
    owner: str
    origin: str
    checksum: str = field(repr=False)

    def probe(self) -> Script:
        path = quote(self.path)
        return Script(f"[ ! -e {path} ] || {{ stat -Lc '%a %U' {path} && sha256sum <{path}; }}")

    def compare(self, seen: str) -> Difference | None:
        if self.checksum not in seen:
            return Difference(f"copy {self.path} from {self.origin}")
        if seen.split()[:2] not in (["600", self.owner], ["400", self.owner]):
            return Difference(f"give {self.path} owner {self.owner} and mode 600")
        return None

    def apply(self, node: Remote, seen: str) -> None:
        content = read(node.fleet[self.origin], self.path)
        keep_first = (
            '[ ! -e "$path" ] || [ -e "$path.before-cluster-setup" ] || cp -p "$path" "$path.before-cluster-setup"'
        )
        node.check(write_script(self.path, content, f'chown {quote(self.owner)}: "$new"; {keep_first}'))

    def writes(self) -> str:
        return self.path
