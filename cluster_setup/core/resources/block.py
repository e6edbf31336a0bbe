"""Our marked block in a file that we share with its owner. Every other line is kept, byte for byte."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.file import USERS_LIMIT, digest, read, read_script, text_diff, write_script
from cluster_setup.core.resources.patch import hunks_between, patching
from cluster_setup.core.resources.resource import Difference, Resource, fields, job_user
from cluster_setup.core.shell import Shell, lines, sh, sh_file

_HIDDEN = "(a line that is not shown)"
_KEEP_ATTRIBUTES = sh('cp --attributes-only --preserve=all "$path" "$new"; touch "$new"')


@dataclass(frozen=True)
class Markers:
    """The lines around a block. Two blocks in one file need names of which neither starts like the other."""

    name: str = "cluster-setup"

    @property
    def begin(self) -> str:
        return f"# BEGIN {self.name}"

    @property
    def end(self) -> str:
        return f"# END {self.name}"

    @property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(rf"^{self.begin}.*?^{self.end}[^\n]*\n?", re.DOTALL | re.MULTILINE)

    @property
    def print_block(self) -> Shell:
        return sh("sed -n {program}", program=f"/^{self.begin}/,/^{self.end}/p")


USUAL = Markers()
BEGIN, END, PRINT_BLOCK = USUAL.begin, USUAL.end, USUAL.print_block


@dataclass(frozen=True)
class Block(Resource):
    """Lines between two markers in a file."""

    path: str
    lines: tuple[str, ...]
    """If there are none, here or in `own`, the block should not exist."""
    top: bool = False
    """Whether it must come first, in a file where the first match wins."""
    header: str = ""
    """With `top`: the start of a line that must stay above the block, as the file's first."""
    may_follow: str = ""
    """With `top`: a pattern, for `grep -E`, of the harmless lines that the file's owner may put above the block."""
    user: str = "root"
    """A user's file is read and written as that user: it may be a link to anywhere, or on NFS with root squashed."""
    mode: int = 0o644
    """The mode of a new file."""
    own: tuple[str, ...] = ()
    """Further lines, for this node alone. They are kept apart so that `lines`, if common to all, are hashed once."""
    markers: Markers = USUAL

    def __post_init__(self) -> None:
        object.__setattr__(self, "for_user", job_user(self.user))

    @property
    def text(self) -> str:
        return _joined(self.markers.begin, *self.lines, *self.own, self.markers.end) if self.lines or self.own else ""

    @property
    def _digest(self) -> str:
        hasher = _prefix_hasher(self.markers.begin, self.lines)()
        hasher.update(_joined(*self.own, self.markers.end).encode(errors="surrogateescape"))
        return hasher.hexdigest()

    def probe(self) -> Script:
        text = sh_file(
            __name__,
            "find_block.sh",
            path=self.path,
            markers=f"^({self.markers.begin}|{self.markers.end})",
            may_follow=self.may_follow,
            limit="" if self.user == "root" else USERS_LIMIT,
            print_block=sh('{print_block} "$path"', print_block=self.markers.print_block),
        )
        return Script(text, user=self.user)

    def compare(self, seen: str) -> Difference | None:
        found = fields(seen)
        if "unfit" in found and self.text:
            cause = f"{self.path} {found['unfit']}, so our lines cannot be kept in it"
            raise NodeError(cause, fix=f"Move {self.path} aside, then provision again.", id="file-unfit")
        if "unreadable" in found:  # An earlier change may fix that.
            return Difference(f"look at {self.path} once {self.user} can read it")
        marks = found.get("marks", "").replace(f" {self.markers.name}", "")
        if not re.fullmatch(r"(\d+:# BEGIN \d+:# END ?)*", marks):
            raise NodeError(
                f"our block in {self.path} has lost a marker, so its lines cannot be told from yours",
                f"markers, by line: {marks}",
                f"In {self.path}, put `{self.markers.begin}` before our lines and `{self.markers.end}` after them, "
                "or delete our lines and their markers.",
                id="block-damaged",
            )
        if not (self.lines or self.own):
            return Difference(f"remove our lines from {self.path}") if marks else None
        if not marks:
            return Difference(f"add our lines to {self.path}")
        is_first = "follows" in found or marks.startswith(("1:", "2:") if self.header else "1:")
        if not found["digest"].startswith(self._digest) or (self.top and not is_first):
            return Difference(f"update our lines in {self.path}", update=True)
        return None

    def edit(self, old: str) -> str:
        """Return the file's text with this block in place of any that it had."""
        before, *after = self.markers.pattern.split(old)
        if self.top:
            kept = before.find("\n") + 1 if self.header and before.startswith(self.header) else 0
            return before[:kept] + self.text + before[kept:] + "".join(after)
        if self.text and before and not before.endswith("\n"):
            before += "\n"
        return before + self.text + "".join(after)

    def apply(self, node: Remote, seen: str) -> None:
        if self.membership and self._is_only_outdated(seen) and self._patch(node):
            return
        for _ in range(3):
            old = read(node, self.path, self.user)
            if self.edit(old) == old or self._swap(node, old):
                return
        raise NodeError(f"another program keeps changing {self.path}")

    def _is_only_outdated(self, seen: str) -> bool:
        """Return whether the block is there once and in its right place, so that only its lines are wrong."""
        is_single = fields(seen).get("marks", "").count(self.markers.begin) == 1
        as_if_current = re.sub(r"(?m)^digest=.*", f"digest={self._digest}", seen)
        return bool(self.lines) and is_single and not self.compare(as_if_current)

    def _patch(self, node: Remote) -> bool:
        """Send only the lines that differ, and return whether that has worked."""

        def from_this_copy() -> Shell:
            return hunks_between("".join(self.markers.pattern.findall(read(node, self.path, self.user))), self.text)

        hunks = node.fleet.once((self.path, self.markers, self.lines), from_this_copy)
        patch = patching(hunks, self._digest, (self.markers.begin, self.markers.end))
        return node.run(write_script(self.path, "", lines(patch, _KEEP_ATTRIBUTES)), user=self.user).ok

    def _swap(self, node: Remote, old: str) -> bool:
        """Replace the file's text `old` with its edit. Return False if another writer came first.

        Nodes that share a home all edit its files at once. If one replaces the file under another's script, any step of
        that script can fail.
        """
        try:
            return node.check(self.swap_script(old, self.edit(old)), user=self.user) == ""
        except NodeError:
            if read(node, self.path, self.user) == old:
                raise
            return False

    def swap_script(self, old: str, new: str) -> Shell:
        """Return shell text that replaces the file, unless it no longer holds `old`; then it prints "changed"."""
        attributes = sh(
            """if [ -e "$path" ]; then now=$(sha256sum <"$path"); else now={empty}; fi
            [ "${now%% *}" = {expected} ] || { echo changed; exit; }
            if [ -e "$path" ]; then {keep}; else chmod {mode} "$new"; fi""",
            keep=_KEEP_ATTRIBUTES,
            empty=digest(""),
            expected=digest(old),
            mode=f"{self.mode:o}",
        )
        return write_script(self.path, new, attributes)

    def diff(self, node: Remote) -> str:
        outcome = node.run(read_script(self.path, self.user), user=self.user)
        return self.diff_from(outcome.stdout) if outcome.ok else ""

    def diff_from(self, old: str) -> str:
        """Return the diff of the block alone, since the other lines may hold secrets.

        In a home, even a line between the markers may be the user's. So there only lines that we write are shown.
        """
        present = "".join(self.markers.pattern.findall(old)).splitlines()
        if self.user != "root" or not self.path.startswith("/etc/"):
            ours = {self.markers.begin, self.markers.end, *self.text.splitlines()}
            present = [line if line in ours else _HIDDEN for line in present]
        return text_diff(self.path, "\n".join(present), self.text, context=0)

    def writes(self) -> str:
        return self.path


def _joined(*lines: str) -> str:
    return "".join(f"{line}\n" for line in lines)


@cache
def _prefix_hasher(begin: str, lines: tuple[str, ...]) -> Callable[[], "hashlib._Hash"]:
    """Return a function that makes a SHA-256 object which has already been fed the block's start."""
    return hashlib.sha256(_joined(begin, *lines).encode(errors="surrogateescape")).copy
