"""Find the line of a configuration file that causes a fault, and the command that edits it."""

import re
from dataclasses import dataclass, field

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.rights import acting_as, controlling_user
from cluster_setup.core.resources.block import BEGIN, END
from cluster_setup.core.resources.file import HEADER
from cluster_setup.core.shell import Shell, sh


@dataclass(frozen=True)
class Line:
    """One line of a file on a node."""

    file: str
    number: int
    text: str = field(default="", repr=False)
    editor: str = "root"
    """The user with whose rights it is edited."""
    is_private: bool = False
    """Whether the file is a user's own, root's included. Then no report shows the text."""

    def __str__(self) -> str:
        return f"{self.file}:{self.number}" + ("" if self.is_private else f": {self.text}")

    @property
    def place(self) -> str:
        return f"line {self.number} of {self.file}"

    def edit(self, expression: str) -> Shell:
        """Return the command that applies a sed expression to this line."""
        return acting_as(self.editor, "sed", "-i", "--follow-symlinks", f"{self.number}{expression}", self.file)

    @property
    def comment_out(self) -> Shell:
        return self.edit("s/^/# /")


def find_lines(
    run: CheckRun, node: str, files: Shell, pattern: str, ours: bool = False, user: str = "root"
) -> list[Line]:
    """Find the lines that match, ignoring case, in the order of `files`, which may hold patterns.

    The files are read as `user`, who must be named if any is in a home. Comments are left out. So are our own lines,
    unless asked for: those are for `provision` to mend.
    """
    program = f'/^{BEGIN}/ {{ block = 1 }} FNR < 3 && $0 == "{HEADER}" {{ block = 1 }} /^{END}/ {{ block = 0 }}'
    program += f' ({int(ours)} || !block) && /^[ \\t]*[^# \\t]/ {{ print FILENAME ":" FNR ":" $0 }}'
    script = sh('for file in {files}; do [ ! -f "$file" ] || awk {program} "$file"; done', files=files, program=program)
    found = [
        (file, int(number), text.strip())
        for file, number, text in re.findall(r"(?m)^(/.*?):([0-9]+):(.*)", run.on(node, script, user).stdout)
        if re.search(pattern, text.strip(), re.IGNORECASE)
    ]
    editors = {file: _editor(run, node, file, user) for file in {file for file, _, _ in found}}
    return [
        Line(file, number, text, editors[file], is_private=editors[file] != "root" or _is_in_a_home(run, node, file))
        for file, number, text in found
    ]


def _editor(run: CheckRun, node: str, file: str, reader: str) -> str:
    """Return the user with whose rights the file may safely be edited."""
    if _is_in_a_home(run, node, file, reader):
        return reader
    return controlling_user(run, node, file) or (run.user if run.user != "root" else "nobody")


def _is_in_a_home(run: CheckRun, node: str, file: str, user: str = "") -> bool:
    homes = (account.home for name, account in run.facts[node].accounts.items() if user in ("", name))
    return any(file.startswith(f"{home}/") for home in homes)


def login_lines(run: CheckRun, node: str, pattern: str) -> list[Line]:
    """Find the lines that match, in the files in which the job user's variables and limits may be set."""
    files = sh(
        "/etc/environment /etc/security/pam_env.conf /etc/*bashrc /etc/profile /etc/profile.d/*.sh"
        " ~{user}/{.ssh/environment,.bashrc,.bash_profile,.profile}",
        user=run.user,
    )
    return find_lines(run, node, files, pattern, user=run.user)
