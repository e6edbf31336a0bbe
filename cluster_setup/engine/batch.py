"""Many shell scripts in one round trip: how they are packed, and how their answers are taken apart.

Scripts travel on standard input and reach their shell as here-documents, so nothing in them shows in a process list.
"""

import re
import secrets
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass, field
from shlex import quote

_PREAMBLE = "export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin; umask 022; cd /"
_TIMED_OUT = 124


@dataclass(frozen=True)
class Script:
    text: str = field(repr=False)
    timeout: int = 30
    user: str = "root"


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str = field(default="", repr=False)
    stderr: str = field(default="", repr=False)

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def timed_out(self) -> bool:
        return self.status == _TIMED_OUT

    @property
    def complaint(self) -> str:
        """The end of what the script said, fit for a report."""
        said = excerpt(self.stderr.strip() or self.stdout)
        return f"{said}\n(stopped: it did not finish in time)".strip() if self.timed_out else said


def excerpt(text: str, lines: int = 20) -> str:
    """The last lines of a node's output, without control characters or the credentials in URLs."""
    text = re.sub(r"(?<=://)[^/\s]+@", "***@", printable(text))
    return "\n".join([line.rstrip() for line in text.splitlines() if line.strip()][-lines:])


def printable(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f\x80-\x9f\ud800-\udfff\ufffe\uffff]", "", text)


class Batch:
    def __init__(self, scripts: Sequence[Script], pace: int = 1) -> None:
        """Time limits are multiplied by `pace`. Scripts have it as $PACE, for limits of their own."""
        self.scripts, self.pace = scripts, pace
        self.mark = secrets.token_hex(8)

    @property
    def timeout(self) -> int:
        return sum(script.timeout * self.pace + 5 for script in self.scripts) + 30

    def text(self) -> str:
        # One brace group, so that the shell has read all its input before it writes any output. Each stream is
        # encoded whole, so that any bytes survive.
        body = "\n".join(map(self._entry, self.scripts))
        return (
            f"{{ {_PREAMBLE}; export PACE={self.pace}; echo {self.mark}; echo {self.mark} >&2\n"
            f"{{ {{\n{body}\n}} 2>&1 >&3 3>&- | base64 -w0 >&2; }} 3>&1 | base64 -w0\n"
            f"echo; echo {self.mark}; printf '\\n{self.mark}\\n' >&2; }}\n"
        )

    def outcomes(self, stdout: str, stderr: str) -> list[Outcome] | None:
        """None unless the whole answer arrived."""
        streams = [stream.split(self.mark) for stream in (stdout, stderr)]
        if any(len(parts) != 3 for parts in streams):
            return None
        out, err = (b64decode(parts[1]).decode(errors="surrogateescape") for parts in streams)
        answers = re.findall(rf"(.*?){self.mark} (\d+)\n", out, re.DOTALL)
        if len(answers) != len(self.scripts):
            return None
        complaints = err.split(f"{self.mark}\n")
        return [Outcome(int(status), text, said) for (text, status), said in zip(answers, complaints, strict=False)]

    def stray_text(self, stdout: str) -> str:
        """What the login shell printed before the batch began."""
        return stdout.partition(self.mark)[0].strip()

    def _entry(self, script: Script) -> str:
        user = quote(script.user)
        become = "" if script.user == "root" else f'setpriv --reuid={user} --regid="$(id -g {user})" --init-groups '
        return (
            f"timeout -k 5 {script.timeout * self.pace} {become}sh <<'{self.mark}_'\n"
            f"{{ {script.text}\n}} </dev/null\n{self.mark}_\n"
            f'echo "{self.mark} $?"; echo {self.mark} >&2'
        )
