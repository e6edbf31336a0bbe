"""Find the directory or file whose permissions keep a user from a path."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from cluster_setup.core.diagnosis.check import Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.rights import acting_as, controlling_user
from cluster_setup.core.diagnosis.hooks import PRIVATE_NAMES, PUBLIC_PATHS, PUBLIC_TREES
from cluster_setup.core.paths import ENV_SH, HOSTFILE
from cluster_setup.core.shell import sh

# A user's programs can name any path in an error. So a fix may open to everyone only these paths, the directories above
# them and the contents of these trees, and never anything private.
_PUBLIC = (ENV_SH, HOSTFILE, "/etc/nsswitch.conf", "/dev/shm", "/home")
_PUBLIC_TREES = (
    *("/bin", "/lib", "/lib64"),
    *(f"{usr}/{name}" for usr in ("/usr", "/usr/local") for name in ("bin", "sbin", "lib", "lib64", "libexec")),
)
_IN_A_HOME = re.compile(r"/(root|home/[^/]+)(/.*)?")


def paths_in(text: str) -> list[str]:
    """Return the last eight distinct absolute paths in an error message."""
    return list(dict.fromkeys(re.findall(r"(?<![\w/:.])(?:/[\w.+@-]+)+", text)))[-8:]


def blocked_path(
    run: CheckRun, node: str, user: str, paths: Iterable[str], what: str, said: str = ""
) -> Symptom | None:
    """Return a symptom that names the first file or directory that keeps the user from one of the paths, if any.

    `what` is the failure to be explained, and `said` is its output.
    """
    chain = [str(part) for path in map(PurePosixPath, paths) for part in [*reversed(path.parents), path]]
    script = sh(
        """for path in {chain}; do
            if [ -d "$path" ]; then [ -x "$path" ]; else [ ! -f "$path" ] || [ -r "$path" ]; fi ||
                { stat -c '%A %U:%G %n' "$(readlink -f "$path")"; exit; }
        done""",
        chain=list(dict.fromkeys(chain)),
    )
    found = re.fullmatch(r"\S+ ([^\s:]+):[^/]+ (/.*)", run.on(node, script, user, timeout=5).stdout.strip())
    if not found:
        return None
    owner, path = found.groups()
    cause, evidence = f"{what}: {user} has no access to {path}", f"{said}\n{found[0]}".strip()
    if owner == user:
        command = acting_as(user, "chmod", "u+rX", path)
    elif _is_public(run, node, user, path) and (rights := controlling_user(run, node, path) or "") in ("root", owner):
        command = acting_as(rights, "chmod", "a+rX", path)
    else:
        advice = f"Give {path} to {user}, or move what jobs need out of it."
        return Symptom("path-blocked", (node,), cause, evidence, advice)
    return Symptom("path-blocked", (node,), cause, evidence, commands=(command,), is_cause=True)


def _is_public(run: CheckRun, node: str, user: str, path: str) -> bool:
    has_private_name = not {".ssh", *PRIVATE_NAMES.gather(run)}.isdisjoint(path.split("/"))
    if has_private_name or _IN_A_HOME.fullmatch(path) or path == run.facts[node].accounts.get(user, (0, 0, ""))[2]:
        return False
    trees = (*_PUBLIC_TREES, *PUBLIC_TREES.gather(run))
    public = (*_PUBLIC, *PUBLIC_PATHS.gather(run), *trees)
    on_the_way = any(PurePosixPath(each).is_relative_to(path) for each in public)
    return on_the_way or any(map(PurePosixPath(path).is_relative_to, trees))
