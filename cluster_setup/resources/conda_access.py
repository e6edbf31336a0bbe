"""Whether job users can read a conda that lies where it is not ours to open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from shlex import join

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.resources.resource import Resource

# An account that has yet to be made is tried as nobody, with the groups that it will have.
_LOOK = """look() {
    user=$1; shift
    groups=$({ id -G "$user" || echo 65534; [ $# = 0 ] || getent group "$@" | cut -d : -f 3; } | xargs | tr ' ' ,)
    echo "$way" | setpriv --reuid="$(id -u "$user" || echo 65534)" --regid="${groups%%,*}" --groups="$groups" sh -c '
        while read -r path; do
            if [ -d "$path" ]; then [ -x "$path" ]; else [ ! -f "$path" ] || [ -r "$path" ]; fi ||
                { stat -Lc "$0 %A %U:%G %n" "$path"; exit; }
        done' "$user"
} 2>/dev/null"""


@dataclass(frozen=True)
class Readable(Resource):
    """It only ever refuses."""

    prefix: str
    environments: Sequence[str]
    """Their paths."""
    users: Mapping[str, Sequence[str]]
    """With the groups that the inventory gives them."""

    def probe(self) -> Script:
        files = [f"{self.prefix}/bin/conda", f"{self.prefix}/etc/profile.d/conda.sh"]
        paths = join([*files, *(f"{each}/bin/python" for each in self.environments)])
        way = f"""way=$({{ printf '%s\\n' {paths}; readlink -m {paths}; }} |
            awk -F / '{{ path = ""; for (i = 2; i <= NF; i++) print path = path "/" $i }}' | sort -u)"""
        return Script("\n".join([way, _LOOK, *(join(["look", user, *groups]) for user, groups in self.users.items())]))

    def compare(self, seen: str) -> None:
        if not (blocked := [line.split(" ", 1) for line in seen.splitlines()]):
            return
        obstacle = blocked[0][1]
        users = [user for user, each in blocked if each == obstacle]
        who = ", ".join(users[:3]) + (f" and {len(users) - 3} more" if len(users) > 3 else "")
        raise NodeError(
            f"{who} cannot use the conda in {self.prefix}, having no access to {obstacle.split(' ', 2)[2]}",
            obstacle,
            "Set `conda_prefix` to a place that all can read, such as /opt/miniconda3, and list the packages in "
            "`conda_envs`; `conda env export` writes a `file` for that. Or list no `users`, so that jobs run as root.",
            id="conda-unreadable",
        )

    def apply(self, node: Remote, seen: str) -> None:
        self.compare(seen)
