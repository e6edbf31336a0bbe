"""The commands that undo a clue's difference."""

import re

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.rights import acting_as, controlling_user, set_aside
from cluster_setup.core.shell import Shell, words
from cluster_setup.features.causes.clues import Clue
from cluster_setup.features.causes.snapshot import FILE_KINDS

_VITAL = re.compile(
    r"/etc/(passwd|group|g?shadow|sudoers|fstab|crypttab|exports|net|Net|systemd/network|sysconfig/net)"
)
"""Files in which no fix takes anything away. A wrong guess would cost accounts, data or the way in."""


def undo_commands(run: CheckRun, clue: Clue) -> tuple[Shell, ...]:
    """Return the commands that undo the difference, if that is simple and can itself be undone."""
    kind, name = clue.key
    if kind == "sysctl" and clue.expected:
        return (words("sysctl", "--write", f"{name}={clue.expected}"),)
    if kind == "process" and (stopped := re.fullmatch(r"stopped \(PID (\d+)\)", clue.value or "")):
        return (words("kill", "-CONT", stopped[1]),)
    if kind == "attribute" and clue.value and controlling_user(run, clue.node, name) == "root":
        return (words("chattr", "-ia", name),)
    if kind not in FILE_KINDS or not clue.value:
        return ()
    if _VITAL.match(name) and (clue.lines or clue.expected is None):
        return ()
    if clue.lines and clue.only_adds:
        return tuple(line.comment_out for line in clue.lines)
    if not (user := run.user if kind == "home" else controlling_user(run, clue.node, name)):
        return ()
    mode, owner, file_type, *_ = clue.value.split()
    if clue.expected is None:
        return (set_aside(user, name),) if clue.peer and file_type != "d" else ()
    good_mode, good_owner, good_type, *_ = clue.expected.split()
    if file_type != good_type or file_type == "l":
        return ()
    changes = (("chown", good_owner, owner), ("chmod", good_mode, mode))
    return tuple(acting_as(user, command, "--", good, name) for command, good, now in changes if good != now)
