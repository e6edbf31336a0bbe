"""Many shell scripts in one round trip: how they are packed, and how their answers are taken apart.

Scripts travel on standard input and reach their shell through a pipe, so nothing in them shows in a process list.
A here-document would not do: bash keeps those in /tmp, which may be full.
"""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from cluster_setup.core.shell import BASH, Shell, lines, program, sh
from cluster_setup.core.text import excerpt

PREAMBLE = sh("export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin; umask 022; cd /")
_TIMED_OUT = 124


@dataclass(frozen=True)
class Script:
    text: Shell = field(repr=False)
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


def becoming(user: str) -> Shell:
    """A shell word that expands to the command prefix for running as the user. It fails if there is no such user.

    Older setpriv knows no names or --init-groups.
    """
    return sh(
        """$(exec 2>&-; set +eu; ids=$(id -u {user}; exec id -G {user}); set -- $ids
        echo setpriv --reuid=$1 --regid=$2; shift; IFS=,; echo "--groups=$*")""",
        user=user,
    )


def as_user(user: str, text: Shell) -> Shell:
    """Run `text` with the user's rights alone, from inside one of root's scripts and under the same rules."""
    if user == "root":
        return sh("({text}\n)", text=text)
    return sh("{ become={prefix}; {run}; } 3<&0", prefix=becoming(user), run=piped(text, sh("$become")))


def piped(text: Shell, *prefix: Shell) -> Shell:
    """A command that runs `text` in a bash of its own, under `prefix`. Its input is what descriptor 3 has."""
    reader = 'script=$(cat) && exec <&3 3<&- && eval "unset script; $script"'
    return sh(
        "printf %s {script} | {prefix} {bash} -c {reader}",
        script=program(text).quoted,
        prefix=prefix,
        bash=BASH,
        reader=reader,
    )


class Batch:
    def __init__(self, scripts: Sequence[Script], timeout_scale: int = 1) -> None:
        """Time limits are multiplied by `timeout_scale`. Scripts have it as $PACE, for limits of their own."""
        self.scripts, self.timeout_scale = scripts, timeout_scale
        self.mark = secrets.token_hex(8)
        self.end = f"{self.mark}.end"

    @property
    def timeout(self) -> int:
        return sum(script.timeout * self.timeout_scale + 5 for script in self.scripts) + 30

    def text(self) -> Shell:
        """One brace group, so that the shell has read all its input before it writes any output."""
        users = {script.user for script in self.scripts} - {"root"}
        body = lines(
            PREAMBLE,
            sh(
                "export PACE={timeout_scale}; echo {mark}; echo {mark} >&2",
                timeout_scale=self.timeout_scale,
                mark=self.mark,
            ),
            *(sh("as_{digits}={prefix}", digits=user.encode().hex(), prefix=becoming(user)) for user in users),
            *map(self._entry, self.scripts),
            sh("echo {end}; echo {end} >&2", end=self.end),
        )
        return sh("{ {body}; } 3</dev/null\n", body=body)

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

    def _entry(self, script: Script) -> Shell:
        limit = sh("timeout -k 5 {seconds}", seconds=script.timeout * self.timeout_scale)
        become = [] if script.user == "root" else [sh("$as_{digits}", digits=script.user.encode().hex())]
        return sh("{run}; echo {mark} $?; echo {mark} >&2", run=piped(script.text, limit, *become), mark=self.mark)


def in_one_piece(text: Shell) -> Shell:
    """Shell text that holds back the output of `text` until it ends or is stopped. It must print no NUL.

    Otherwise every `echo` travels as a packet of its own, and costs the controller more than the node. At a time
    limit, `cat` ends and lets go of the output even if what hangs cannot be killed. The exit status is lost,
    and as under `keep_going`, a command that fails does not stop the rest.
    """
    return sh(
        """set +e +o pipefail; trap : TERM; { said=$({ {text}\n} 2>&3 3>&- | cat); } 3>&2 2>/dev/null
        printf '%s\\n' "$said\"""",
        text=text,
    )


class Together:
    """Those of the scripts that are one user's, as a single script."""

    def __init__(self, user: str, scripts: Sequence[Script]) -> None:
        self.members, self._mark = [script for script in scripts if script.user == user], secrets.token_hex(8)
        text = lines(
            *(
                sh("(eval {script}); echo {mark} $?", script=program(each.text).quoted, mark=self._mark)
                for each in self.members
            )
        )
        self.script = Script(in_one_piece(text), 5 + len(self.members) // 10, user)

    def successes(self, outcome: Outcome) -> dict[Script, Outcome]:
        answers = zip(self.members, _answers(outcome.stdout, self._mark), strict=False)
        return {script: Outcome(0, text) for script, (text, status) in answers if status == "0"}


def _answers(text: str, mark: str) -> list[tuple[str, str]]:
    """Each script's output and exit status."""
    parts = re.split(rf"{mark} (\d+)\n", text)
    return list(zip(parts[::2], parts[1::2], strict=False))
