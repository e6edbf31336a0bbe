"""Running a command as if a user had logged in to run it."""

from collections.abc import Sequence

from cluster_setup.core.paths import ENV_SH
from cluster_setup.core.shell import Shell, lines, sh, words


def as_login(user: str, argv: Sequence[str], first: Shell | None = None) -> Shell:
    """Return shell text with which root runs `argv` with the user's groups, limits and profile.

    A script in `argv` must be `.quoted`. `first` runs in the process that then becomes the command.
    """
    profile = sh("[ ! -r {path} ] || . {path}", path=ENV_SH)
    command = lines(profile, first or sh(""), sh("exec {argv}", argv=argv))
    return words("runuser", "--login", user, "--shell", "/bin/bash", "--command", command.quoted)
