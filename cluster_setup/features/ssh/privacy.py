"""Keep what a user's start-up files print out of reports. An error or a trace there can show any line or variable."""

import re

from cluster_setup.core.remote import Outcome
from cluster_setup.core.shell import Shell, lines, sh

MARK = "cluster-setup: logged in\n"
_SSH_FAILED = 255
# What sshd, PAM and our own script say about a login.
_SYSTEM_MESSAGE = re.compile(
    r"(There were t|T)oo many logins|This account is currently not|Your (account|password) has expired"
    r"|Password change required|\"?System is (booting|going)|Could not chdir to home|(timeout|runuser): "
    r"|/[\w/]+: (No such file or directory|Permission denied)$|bash: line \d+: ssh: command not found$"
)
_QUOTES_USERS_FILE = re.compile(r"^(/(?!etc/).*?:? line \d+): .*")


def marked(text: Shell) -> Shell:
    """Start `text` with a mark on both streams. Whatever comes before it was printed by the login."""
    return lines(sh("printf %s {mark}; printf %s {mark} >&2", mark=MARK), text)


def after_mark(outcome: Outcome) -> Outcome:
    """Drop what the login printed before a `marked` script. If that never began, keep what the system said."""
    stdout = outcome.stdout.rpartition(MARK)[2]
    if MARK in outcome.stderr:
        return Outcome(outcome.status, stdout, outcome.stderr.rpartition(MARK)[2])
    return Outcome(outcome.status, stdout, system_messages(outcome.status, outcome.stderr) or "the command was not run")


def system_messages(status: int, output: str) -> str:
    """Pick the lines of a failed login that ssh or the system wrote. ssh ends its own with a carriage return."""
    kept = (
        line.rstrip()
        for line in output.split("\n")
        if (status == _SSH_FAILED and line.endswith("\r")) or _SYSTEM_MESSAGE.match(line)
    )
    return "\n".join(_QUOTES_USERS_FILE.sub(r"\1 is rejected", line) for line in kept)
