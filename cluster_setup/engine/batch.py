"""Many shell scripts in one round trip: how they are packed, and how their answers are taken apart.

Scripts travel on standard input and reach their shell as here-documents, so nothing in them shows in a process list.
"""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from shlex import quote

from cluster_setup.text import excerpt

PREAMBLE = "export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin; umask 022; cd /"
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


def becoming(user: str) -> str:
    """A shell word that holds the command prefix to run as the user. Older setpriv knows no names or --init-groups."""
    numbers = f"set -- $(id -u {quote(user)}; exec id -G {quote(user)})"
    return f'$(exec 2>&-; {numbers}; echo setpriv --reuid=$1 --regid=$2; shift; IFS=,; echo "--groups=$*")'


def _prefix_variable(user: str) -> str:
    return f"as_{user.encode().hex()}"


class Batch:
    def __init__(self, scripts: Sequence[Script], pace: int = 1) -> None:
        """Time limits are multiplied by `pace`. Scripts have it as $PACE, for limits of their own."""
        self.scripts, self.pace = scripts, pace
        self.mark = secrets.token_hex(8)
        self.end = f"{self.mark}.end"

    @property
    def timeout(self) -> int:
        return sum(script.timeout * self.pace + 5 for script in self.scripts) + 30

    def text(self) -> str:
        """One brace group, so that the shell has read all its input before it writes any output."""
        users = {script.user for script in self.scripts} - {"root"}
        lookups = [f"{_prefix_variable(user)}={becoming(user)}" for user in users]
        lines = [
            f"{PREAMBLE}; export PACE={self.pace}; echo {self.mark}; echo {self.mark} >&2",
            *lookups,
            *map(self._entry, self.scripts),
            f"echo {self.end}; echo {self.end} >&2",
        ]
        return "{ " + "\n".join(lines) + "; }\n"

    def outcomes(self, stdout: str, stderr: str) -> list[Outcome] | None:
        """None unless the whole answer arrived."""
        if self.end not in stdout or self.end not in stderr:
            return None
        answers = _answers(stdout.partition(f"{self.mark}\n")[2], self.mark)
        if len(answers) != len(self.scripts):
            return None
        complaints = stderr.split(f"{self.mark}\n")[1:]
        return [Outcome(int(status), text, said) for (text, status), said in zip(answers, complaints, strict=False)]

    def stray_text(self, stdout: str) -> str:
        """What the login shell printed before the batch began."""
        return stdout.partition(self.mark)[0].strip()

    def _entry(self, script: Script) -> str:
        become = "" if script.user == "root" else f"${_prefix_variable(script.user)} "
        return (
            f"timeout -k 5 {script.timeout * self.pace} {become}sh <<'{self.mark}_'\n"
            f"{{ {script.text}\n}} </dev/null\n{self.mark}_\n"
            f'echo "{self.mark} $?"; echo {self.mark} >&2'
        )


def in_one_piece(text: str) -> str:
    """Shell text that holds back the output of `text` until it ends or is stopped. It must print no NUL.

    Otherwise every `echo` travels as a packet of its own, and costs the controller more than the node. At a time
    limit, `cat` ends and lets go of the output even if what hangs cannot be killed. The exit status is lost.
    """
    return f"""trap : TERM; {{ said=$({{ {text}\n}} 2>&3 3>&- | cat); }} 3>&2 2>/dev/null; printf '%s\\n' "$said" """


class Together:
    """Those of the scripts that are one user's, as a single script."""

    def __init__(self, user: str, scripts: Sequence[Script]) -> None:
        self.members, self._mark = [script for script in scripts if script.user == user], secrets.token_hex(8)
        text = "\n".join(f' (eval {quote(script.text)}); echo "{self._mark} $?"' for script in self.members)
        self.script = Script(in_one_piece(text), 5 + len(self.members) // 10, user)

    def successes(self, outcome: Outcome) -> dict[Script, Outcome]:
        answers = zip(self.members, _answers(outcome.stdout, self._mark), strict=False)
        return {script: Outcome(0, text) for script, (text, status) in answers if status == "0"}


def _answers(text: str, mark: str) -> list[tuple[str, str]]:
    """Each script's output and exit status."""
    parts = re.split(rf"{mark} (\d+)\n", text)
    return list(zip(parts[::2], parts[1::2], strict=False))
