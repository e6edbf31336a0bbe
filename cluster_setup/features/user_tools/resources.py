"""The program of the users' commands, and the files that describe the cluster."""

from dataclasses import dataclass
from importlib.resources import files

from cluster_setup.core.remote import Remote, Script
from cluster_setup.core.resources.file import ENTER, HEADER, File, digest, write_script
from cluster_setup.core.resources.resource import NOTHING, Difference, fields
from cluster_setup.core.shell import Shell, lines, sh, sh_file
from cluster_setup.features.user_tools.archive import archive, sources_digest

_CHECKSUM = "# The archive's SHA-256: "


def preamble(pythons: Shell) -> str:
    """Return the start of the program. On a machine that has none of the `pythons`, it takes the one on the PATH."""
    start = sh(
        """for python in {pythons}; do [ ! -x "$python" ] || exec "$python" -I -S "$0" "$@"; done
command -v python3 >/dev/null && exec python3 -I -S "$0" "$@"
echo "cluster-setup needs Python 3.10 or later. On a node, ask the cluster's administrator for one." >&2; exit 1""",
        pythons=pythons,
    )
    return f"#!/bin/sh\n{HEADER}\n# The sources' digest: {sources_digest()}\n{start}\n"


@dataclass(frozen=True)
class Program(File):
    """The program: its `content`, a line with the archive's checksum, and the archive.

    A file without our header is left alone. It is most likely the whole of cluster-setup, which has these commands too.
    """

    mode: int = 0o755
    pythons: Shell = NOTHING
    """Those that the preamble tries."""

    def probe(self) -> Script:
        length = (self.content or "").count("\n")
        return Script(sh_file(__name__, "examine_program.sh", path=self.path, header=HEADER, length=length))

    def compare(self, seen: str) -> Difference | None:
        found = fields(seen)
        if "foreign" in found or (self.content is None and not found):
            return None
        if self.content is None or not found:
            return Difference(f"{'remove' if found else 'create'} {self.path}")
        is_whole = found["stated"] == _CHECKSUM + found["archive"][:64]
        is_current = found["start"].startswith(digest(self.content)) and found["owner"] == f"{self.mode:o} 0"
        return None if is_whole and is_current else Difference(f"update {self.path}", update=True)

    def apply(self, node: Remote, seen: str) -> None:
        if self.content is None:
            return super().apply(node, seen)
        make = sh_file(
            __name__,
            "make_program.sh",
            start=self.content,
            label=_CHECKSUM,
            find_python=sh('for python in {pythons}; do [ ! -x "$python" ] || break; done', pythons=self.pythons),
            add_bytecode=files(__package__).joinpath("node/add_bytecode.py").read_text("utf-8"),
        )
        prepare = lines(ENTER, make, sh('chmod {mode} "$new"', mode=f"{self.mode:o}"))
        node.check(write_script(self.path, archive().decode(errors="surrogateescape"), prepare))
        return None

    def diff(self, node: Remote) -> str:
        return ""


@dataclass(frozen=True)
class Summary(File):
    """A file that describes the cluster to users. It changes only with other things, so a difference is no drift."""

    derived = True
