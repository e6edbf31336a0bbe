"""The line of a configuration file that has an effect, and the edit that ends it."""

import re
from dataclasses import dataclass
from shlex import quote

from cluster_setup.checks.exam import Exam
from cluster_setup.resources.block import BEGIN, END
from cluster_setup.resources.file import HEADER


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.number}: {self.text}"

    @property
    def place(self) -> str:
        return f"line {self.number} of {self.file}"

    def edit(self, expression: str) -> str:
        return f"sed -i --follow-symlinks {quote(f'{self.number}{expression}')} {quote(self.file)}"

    @property
    def comment_out(self) -> str:
        return self.edit("s/^/# /")


def find_lines(exam: Exam, node: str, files: str, pattern: str, ours: bool = False) -> list[Line]:
    """The lines that match, ignoring case, in the order of `files`, which is shell text and may hold patterns.

    Comments are left out. So are our own lines, unless asked for: those are for `provision` to mend.
    """
    program = f'/^{BEGIN}/ {{ block = 1 }} FNR < 3 && $0 == "{HEADER}" {{ block = 1 }} /^{END}/ {{ block = 0 }}'
    program += f' ({int(ours)} || !block) && /^[ \\t]*[^# \\t]/ {{ print FILENAME ":" FNR ":" $0 }}'
    said = exam.on(node, f'for file in {files}; do [ ! -f "$file" ] || awk {quote(program)} "$file"; done').stdout
    lines = (Line(file, int(number), text.strip()) for file, number, text in re.findall(r"(?m)^(.*?):(\d+):(.*)", said))
    return [line for line in lines if re.search(pattern, line.text, re.IGNORECASE)]


def shell_files(user: str) -> str:
    """Where a login's variables and limits may be set."""
    own = " ".join(f"~{quote(user)}/{name}" for name in (".ssh/environment", ".bashrc", ".bash_profile", ".profile"))
    return f"/etc/environment /etc/security/pam_env.conf /etc/*bashrc /etc/profile /etc/profile.d/*.sh {own}"
