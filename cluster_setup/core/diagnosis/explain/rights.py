"""Choose the user as whom a fix acts on a path. Root must not act where a user could redirect it with a link."""

import re
from itertools import zip_longest

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.shell import Shell, words


def acting_as(user: str, *command: str) -> Shell:
    """Return a command line for root that runs one program with the user's rights alone."""
    return words(*command) if user == "root" else words("runuser", "-u", user, "--", *command)


def set_aside(user: str, path: str) -> Shell:
    """Return a command line that renames the path to PATH.off, with the user's rights."""
    return acting_as(user, "mv", "-T", "--backup=numbered", path, f"{path}.off")


def controlling_user(run: CheckRun, node: str, path: str) -> str | None:
    """Return who decides where a path leads: the first user who owns a directory on the way, or else root.

    Return None if several users can, or if the node does not say.
    """
    listing = run.on(node, words("namei", "--long", "--", path), timeout=5)
    parts = re.findall(r"(?m)^([-a-z][-rwxsStT]{9}) +(\S+)", listing.stdout)
    if not parts or listing.timed_out:
        return None
    way = parts[:-1] if listing.ok else parts  # If it failed, the next name is missing.
    for (mode, owner), (_, next_owner) in zip_longest(way, parts[1:], fillvalue=("", "")):
        if mode[0] != "d":
            continue
        if owner != "root":
            return owner
        if "w" in (mode[5], mode[8]):  # With an ACL, the group's bits stand for any user that it names.
            is_sticky = mode[9] in "tT"
            if not is_sticky or next_owner != "root":
                return next_owner if is_sticky and next_owner else None
    return "root"
