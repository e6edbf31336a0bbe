"""Where a node's accounts come from: its own files, or a directory such as LDAP."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from shlex import join

from cluster_setup.engine import NodeError, Outcome, Remote, Script
from cluster_setup.resources.resource import fields

FREE_IDS = range(2000, 3000)
"""Where a new account without a `uid` gets one."""

# getent fails alike for an unknown name and a dead server. So root is looked up, first in the service alone, and then
# with the files behind it, which are reached only if the service has given no answer at all.
# Distributions list sss without having configured it, and it answers from its cache, so it is asked in its own way.
_SERVICES = """services= down=
    for each in $(sed -n 's/#.*//; s/^ *passwd://p' /etc/nsswitch.conf); do
        case $each in
        ldap | nis | winbind)
            { getent -s $each passwd root || ! getent -s "$each [NOTFOUND=return] files" passwd root; } >/dev/null ;;
        sss)
            [ -e /etc/sssd/sssd.conf ] || continue
            systemctl is-active --quiet sssd &&
                ! sssctl domain-list 2>/dev/null | xargs -rn 1 sssctl domain-status --online | grep -q Offline ;;
        *) continue ;;
        esac || down="$down $each"
        services="$services $each"
    done
    echo services=$services; echo down=$down"""
_FIX = "See that its client runs (nslcd or sssd) and reaches the server, until `getent passwd NAME` answers."


@dataclass(frozen=True)
class Directory:
    services: tuple[str, ...] = ()
    down: tuple[str, ...] = ()
    """Those that do not answer."""
    local: frozenset[str] = frozenset()
    """The accounts in /etc/passwd."""
    taken: frozenset[int] = frozenset()
    """The UIDs and GIDs that its files have among FREE_IDS."""
    lone_groups: Mapping[str, int] = field(default_factory=dict)
    """Its groups there whose number is no account's. A run may have been killed between a user's group and account."""

    @property
    def error(self) -> NodeError:
        cause = "its user directory does not answer, so it cannot tell which accounts exist"
        return NodeError(cause, f"in nsswitch.conf: {', '.join(self.down)}", _FIX, "directory-unreachable")


QUESTION = Script(
    f"""awk -F : 'FILENAME == "/etc/passwd" {{ names = names " " $1 }}
            $3 >= {FREE_IDS.start} && $3 < {FREE_IDS.stop} {{ ids = ids " " $3
                if (FILENAME == "/etc/passwd") held[$3] = held[$4] = 1; else if (!held[$3]) lone = lone " " $1 ":" $3 }}
        END {{ print "local=" names; print "taken=" ids; print "lone=" lone }}' /etc/passwd /etc/group
    {_SERVICES}""",
    timeout=15,
)


def read(answer: Outcome) -> Directory:
    said = {name: text.split() for name, text in fields(answer.stdout).items()}
    silent = ["a service that hangs"] if answer.timed_out else []
    return Directory(
        tuple(said.get("services", silent)),
        tuple(said.get("down", silent)),
        frozenset(said.get("local", ())),
        frozenset(map(int, said.get("taken", ()))),
        {name: int(gid) for name, _, gid in (each.partition(":") for each in said.get("lone", ()))},
    )


def members(node: Remote, groups: Sequence[str]) -> list[str]:
    """Those who can log in. A member by primary group is found only where the directory lets itself be listed."""
    script = f"""for group in {join(groups)}; do
            entry=$(getent group $group) || {{ echo "$group" >&2; exit 2; }}
            echo "$entry" | cut -d : -f 4 | tr , '\\n' | xargs -r -d '\\n' getent passwd --
            getent passwd | awk -F : -v gid="$(echo "$entry" | cut -d : -f 3)" '$4 == gid'
        done; true"""
    state, listed = node.batch([QUESTION, Script(script, timeout=120)])
    if (directory := read(state)).down:  # The list may be short, and those left out would lose their keys.
        raise directory.error
    if not listed.ok:
        fix = "Correct `user_groups`, or create the group on the head."
        raise NodeError("a group of `user_groups` is not known", listed.complaint, fix, "group-missing")
    people = (line for line in listed.stdout.splitlines() if not line.endswith(("nologin", "false")))
    return sorted({line.partition(":")[0] for line in people} - {"root", "slurm", "munge"})
