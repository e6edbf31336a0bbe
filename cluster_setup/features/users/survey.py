"""Where a node's accounts come from: its own files, or a directory such as LDAP."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.values import ACCOUNT_NAME
from cluster_setup.core.remote import NodeError, Outcome, Remote, Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import keep_going, sh, sh_file
from cluster_setup.core.survey import Facts
from cluster_setup.core.survey.answers import parsing
from cluster_setup.core.survey.questions import Questions
from cluster_setup.core.text import printable
from cluster_setup.features.users.settings import UserSettings, with_users

FREE_IDS = range(2000, 3000)
"""Where a new account without a `uid` gets one."""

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


QUESTION = Script(keep_going(sh_file(__name__, "directory.sh", first=FREE_IDS[0], last=FREE_IDS[-1])), timeout=15)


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


def _members(node: Remote, groups: Sequence[str]) -> list[str]:
    """Those who can log in. A member by primary group is found only where the directory lets itself be listed."""
    script = sh(
        r"""for group in {groups}; do
            entry=$(getent group "$group") || { echo "$group" >&2; exit 2; }
            echo "$entry" | cut -d : -f 4 | tr , '\n' | xargs -r -d '\n' getent passwd -- || [ $? = 123 ]
            getent passwd | awk -F : -v gid="$(echo "$entry" | cut -d : -f 3)" '$4 == gid'
        done""",
        groups=groups,
    )
    state, listed = node.batch([QUESTION, Script(script, timeout=120)])
    with parsing("the survey"):
        directory = read(state)
    if directory.down:  # The list may be short, and those left out would lose their keys.
        raise directory.error
    if not listed.ok:
        fix = "Correct `user_groups`, or create the group on the head."
        raise NodeError("a group of `user_groups` is not known", listed.complaint, fix, "group-missing")
    people = (line for line in listed.stdout.splitlines() if not line.endswith(("nologin", "false")))
    return sorted({line.partition(":")[0] for line in people})


def in_directory(facts: Facts, user: str) -> bool:
    """Return whether the node has the account from a directory."""
    return bool(facts[Directory].services) and user in facts.accounts and user not in facts[Directory].local


def with_group_members(cluster: Cluster, head: Remote, note: Callable[[str], None]) -> Cluster:
    """Return the cluster with the members of its `user_groups` as job users."""
    members = _members(head, cluster.settings[UserSettings].user_groups)
    people = [name for name in members if name != "root" and name not in cluster.service_accounts]
    if odd := [name for name in people if not re.fullmatch(ACCOUNT_NAME, name)]:
        why = "a name must start with a letter, and have only letters, digits, '_', '.' and '-'"
        note(printable(f"Of `user_groups`, {', '.join(odd)} are left out: {why}."))
    return with_users(cluster, (name for name in people if name not in odd))


QUESTIONS = Questions(
    read=lambda answers: read(answers.outcomes["directory"]), scripts=lambda *_: {"directory": QUESTION}
)
