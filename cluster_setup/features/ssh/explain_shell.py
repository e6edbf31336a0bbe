"""Find the line of a start-up file that prints, hangs or exits in a user's logins."""

import re
from collections.abc import Iterable
from dataclasses import replace

from gevent.pool import Pool

from cluster_setup.core.diagnosis.check import Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.lines import Line
from cluster_setup.core.diagnosis.explain.rights import controlling_user
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.text import excerpt

_ID = "noisy-shell-rc"
_SSH_RC = ("/.ssh/rc", "/etc/ssh/sshrc")


def noisy_logins(run: CheckRun, logins: Iterable[tuple[str, str]]) -> list[Symptom]:
    """Return a warning for each node and user whose login works, but prints text."""

    def warning(login: tuple[str, str]) -> Symptom:
        node, user = login
        cause = f"{user}'s logins print text even when not interactive"
        effect = "Jobs work, but the text may show in their output, and on standard output it breaks scp and rsync."
        advice = f"Look in ~{user}/.bashrc and /etc/bash.bashrc, also for a trap that runs at the end."
        symptom = Symptom(_ID, (node,), cause, effect, advice, is_cause=True, severity="warning")
        return _at(symptom, line) if (line := _noisy_line(run, node, user)) else symptom

    return list(Pool(32).map(warning, sorted(logins)))


def broken_start_up(run: CheckRun, node: str, user: str, error: str) -> Symptom | None:
    """Return the symptom for a start-up file that keeps the login from running its command, if there is one."""
    cause = f"{user}'s shell hangs or exits in logins that are not interactive"
    line = _noisy_line(run, node, user, is_fatal=True)
    return _at(Symptom(_ID, (node,), cause, excerpt(error, 3), is_cause=True), line) if line else None


def _at(symptom: Symptom, line: Line) -> Symptom:
    # Unlike a comment, these are right even if the line is all that an `if` holds.
    guarded = "if [ -t 1 ]; then\\n&\\nfi" if line.file.endswith(_SSH_RC) else "case $- in *i*)\\n&\\n;; esac"
    cause, advice = f"{symptom.cause}, at {line.place}", "Keep that line for interactive logins."
    return replace(symptom, cause=cause, advice=advice, commands=(line.edit(f"s/.*/{guarded}/"),))


def _noisy_line(run: CheckRun, node: str, user: str, is_fatal: bool = False) -> Line | None:
    """Find the first line that exits or hangs in a remote command's shell or, unless `is_fatal`, that prints.

    The system's files are traced alone first, since the user's can forge a trace. They get no home, from which they
    might read such a file, as the RHEL family's read ~/.i18n.
    """

    def trace(files: Shell, home: Shell) -> Line | None:
        return _trace(run, node, user, files, home, is_fatal)

    # sshd runs these in a process of their own, which may well exit.
    system_rc, own_rc = (sh(""), sh("")) if is_fatal else (sh("/etc/ssh/sshrc"), sh("~/.ssh/rc"))
    if line := trace(sh("/etc/bash.bashrc /etc/bashrc {rc}", rc=system_rc), sh("/nonexistent")):
        return replace(line, editor=controlling_user(run, node, line.file) or user)
    return trace(sh("/etc/bash.bashrc ~/.bashrc {rc}", rc=own_rc), sh("$PWD"))


def _trace(run: CheckRun, node: str, user: str, files: Shell, home: Shell, is_fatal: bool) -> Line | None:
    """Source the files, with a mark before each command. Return the last line before they printed, exited or hung."""
    trace = sh(
        r"""set -T; trap 'printf "\036%s:%s\037" "$BASH_SOURCE" $LINENO >&28' DEBUG
        for file in {files}; do [ ! -f "$file" ] || . "$file"; done; trap - DEBUG; printf '\036end:0\037'""",
        files=files,
    )
    script = sh(
        "cd ~{user} && HOME={home} timeout $((3 * PACE)) bash --norc -c {trace} 2>&1 28>&1",
        user=user,
        home=home,
        trace=trace.quoted,
    )
    place = None
    for file, number, said in re.findall(r"\036(.*?):([0-9]+)\037([^\036]*)", run.on(node, script, user).stdout):
        if file == "end":
            return None
        if file.startswith("/"):
            place = Line(file, int(number), editor=user, is_private=True)
        if place and said and not is_fatal:
            break
    return place
