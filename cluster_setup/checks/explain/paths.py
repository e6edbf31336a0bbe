"""The directory or file that keeps a user from a path."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from shlex import join, quote

from cluster_setup.checks.check import Symptom
from cluster_setup.checks.exam import Exam
from cluster_setup.survey.paths import HOSTS, KNOWN_HOSTS, SLURM_CONF

# Only the way to these may be opened to everyone, and never through a private directory.
_PUBLIC = (
    *(HOSTS, KNOWN_HOSTS, SLURM_CONF, "/etc/nsswitch.conf", "/etc/cluster-setup"),
    *("/run/munge", "/var/run/munge", "/dev/shm", "/home", "/usr", "/lib", "/bin"),
)
_PRIVATE = re.compile(r"/(root|home/[^/]+)(/.*)?|.*/\.ssh(/.*)?")


def paths_in(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"(?<![\w/:.])(?:/[\w.+@-]+)+", text)))[-8:]


def blocked_path(exam: Exam, node: str, user: str, paths: Iterable[str], what: str, said: str = "") -> Symptom | None:
    """If the user cannot get at one of the paths, name the first obstacle. `what` is the failure to be explained."""
    chain = [str(part) for path in map(PurePosixPath, paths) for part in [*reversed(path.parents), path]]
    script = f"""for path in {join(dict.fromkeys(chain))}; do
        if [ -d "$path" ]; then [ -x "$path" ]; else [ ! -f "$path" ] || [ -r "$path" ]; fi ||
            {{ stat -Lc '%A %U:%G %n' "$path"; exit; }}; done"""
    found = exam.on(node, script, user, timeout=5).stdout.strip()
    if not found:
        return None
    _, owner, path = found.split(" ", 2)
    cause, evidence = f"{what}: {user} has no access to {path}", f"{said}\n{found}".strip()
    if owner.startswith(f"{user}:"):
        return Symptom("path-blocked", (node,), cause, evidence, commands=(f"chmod u+rX {quote(path)}",), root=True)
    public = (*_PUBLIC, exam.cluster.settings.conda_prefix)
    on_the_way = any(f"{each}/".startswith(f"{path}/") or path.startswith(f"{each}/") for each in public)
    if not on_the_way or _PRIVATE.fullmatch(path) or path == exam.facts[node].accounts.get(user, (0, 0, ""))[2]:
        advice = f"Give {path} to {user}, or move what jobs need out of it."
        return Symptom("path-blocked", (node,), cause, evidence, advice)
    return Symptom("path-blocked", (node,), cause, evidence, commands=(f"chmod a+rX {quote(path)}",), root=True)
