"""Running a command as if a user had logged in to run it."""

from collections.abc import Sequence

from cluster_setup.core.paths import ENV_SH
from cluster_setup.core.shell import Shell, lines, sh, words

_RESTORE_OUTPUT = sh("exec >&29 29>&-")


def as_login(user: str, argv: Sequence[str], first: Shell | None = None) -> Shell:
    """Return shell text with which root runs `argv` with the user's groups, limits and profile.

    A script in `argv` must be `.quoted`. `first` runs in the process that then becomes the command.
    """
    profile = sh("[ ! -r {path} ] || . {path}", path=ENV_SH)
    return _runuser(user, lines(profile, _RESTORE_OUTPUT, first or sh(""), sh("exec {argv}", argv=argv)))


def login_prefix(user: str) -> Shell:
    """Return the words with which root runs the program that follows them in a login of the user's."""
    return words(_runuser(user, lines(_RESTORE_OUTPUT, sh('exec "$0" "$@"'))), "--")


def _runuser(user: str, command: Shell) -> Shell:
    """Return the words that run `command` in a login of the user's, with standard output sent to standard error.

    That keeps what the profile prints out of the command's output. `_RESTORE_OUTPUT` undoes it.
    """
    divert = ("bash", "--norc", "-c", 'exec "$0" "$@" 29>&1 >&2')
    return words(divert, "runuser", "--login", user, "--shell", "/bin/bash", "--command", command.quoted)
