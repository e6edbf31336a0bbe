"""Job users and service accounts, with the same numbers on every node."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from statistics import mode

from cluster_setup.core.inventory.values import SYSTEM_DIRECTORIES
from cluster_setup.core.resources.account import Account, Group, Home, group_member
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.results import Finding
from cluster_setup.core.stage import Stage, View
from cluster_setup.core.survey import Survey
from cluster_setup.core.survey.facts import Passwd
from cluster_setup.features.users.survey import FREE_IDS

# Above useradd's range, so that the numbers it gives to later users do not jump. Debian reserves 64030 for Slurm.
SLURM_ID = 64030
MUNGE_ID = 64900
SHARE_GID = 64901
SHARE_GROUP = "cluster-share"
_NO_HOMES = {*SYSTEM_DIRECTORIES, ".", "/home", "/root", "/tmp", "/var/tmp", "/nonexistent"}


def _existing(survey: Survey, name: str) -> Passwd | None:
    """The account as most nodes have it."""
    found = [facts.accounts[name] for _, facts in survey.present if name in facts.accounts]
    return mode(found) if found else None


def _from_directory(survey: Survey, name: str) -> bool:
    return any(facts.in_directory(name) for facts in survey.facts.values())


def _numbers(survey: Survey) -> dict[str, tuple[int, int]]:
    """The UID and GID of each job user whom we may create."""
    users, everyone = survey.cluster.settings.users, survey.facts.values()
    taken = {number for user in users.values() for number in (user.uid, user.gid)}
    taken = taken.union(*(facts.directory.taken for facts in everyone))
    # Beside a directory, a name without a number is more likely misspelt than new.
    has_directory = any(facts.directory.services for facts in everyone)
    free = iter(() if has_directory else (number for number in FREE_IDS if number not in taken))
    found = {}
    for name, user in users.items():
        existing = _existing(survey, name)
        begun = (facts.directory.lone_groups.get(name) for facts in everyone if not has_directory)
        uid = user.uid or (existing.uid if existing else next(filter(None, begun), None) or next(free, None))
        if uid and not _from_directory(survey, name):
            found[name] = uid, user.gid or (existing.gid if existing else uid)
    return found


def _job_users(view: View) -> Iterator[Resource]:
    groups = set()
    for name, user in view.settings.users.items():
        if numbers := view.survey.once(_numbers).get(name):
            uid, gid = numbers
            if gid not in groups:
                # Unless someone chose that number, a group that has it is a stranger's, and grants who knows what.
                yield Group(name, gid, any_name=bool(user.gid) or gid != uid or name in view.facts.accounts)
            groups.add(gid)
            yield Account(name, uid, gid, view.home(name), user.shell)
        if (numbers or name in view.facts.accounts) and not view.share_of(view.home(name)):
            yield Home(name, view.home(name), is_new=name not in view.facts.accounts)


def _service_accounts(view: View) -> Iterator[Resource]:
    if not view.settings.slurm:
        return
    uid, gid, _ = view.survey.once(_existing, "slurm") or (SLURM_ID, SLURM_ID, "")
    if not view.facts.in_directory("slurm"):
        yield Group("slurm", gid, any_name="slurm" in view.facts.accounts)
        yield Account("slurm", uid, gid)
    if "munge" not in view.facts.accounts:  # Its number never leaves the node, so any that it has will do.
        yield Group("munge", MUNGE_ID)
        yield Account("munge", MUNGE_ID, MUNGE_ID)


def _memberships(view: View) -> Iterator[Resource]:
    serves = any(share.server in view.cluster.by_name for share in view.cluster.shares.values())
    if serves and view.settings.users:
        yield Group(SHARE_GROUP, SHARE_GID)
    for name, user in view.settings.users.items():
        for group in (*user.groups, *([SHARE_GROUP] if serves else [])):
            yield group_member(name, group)


def _accounts(view: View) -> Iterator[Resource]:
    yield from _job_users(view)
    yield from _service_accounts(view)
    yield from _memberships(view)


def directory_faults(survey: Survey) -> Iterator[Finding]:
    settings = survey.cluster.settings
    needed = {*settings.users, *(("slurm", "munge") if settings.slurm else ())}
    silent = {node.name for node, facts in survey.present if facts.directory.down and needed - facts.directory.local}
    for node, facts in survey.present:
        if node.name in silent:
            yield facts.directory.error.finding(node.name)
    for name in settings.users.keys() - survey.once(_numbers).keys() if not silent else ():
        if lacking := tuple(node.name for node, facts in survey.present if name not in facts.accounts):
            cause, fix = (
                f"it does not know {name}, whom other nodes have from a directory",
                "Join it to that directory.",
            )
            if not _from_directory(survey, name):
                cause, fix = f"there is no user {name}", "Check the spelling. For a new local account, give a `uid`."
            yield Finding(id="account-missing", nodes=lacking, cause=cause, fix=fix)


def _common_homes(survey: Survey) -> Iterator[Finding]:
    """We give a home to its user, as sshd demands. So it must be nobody else's."""
    for node, facts in survey.present:
        homes = {name: PurePosixPath(View(survey, node).home(name)) for name in survey.cluster.settings.users}
        uses = Counter(path for own in homes.values() for path in (own, *own.parents))
        for name, path in homes.items():
            if name in facts.accounts and (
                uses[path] > 1 or str(path) in _NO_HOMES or str(path) in survey.cluster.shares
            ):
                cause = f"{name}'s home, {path}, is not {name}'s alone"
                fix = "Give the account a home of its own, or take it out of `users` and of the `user_groups`."
                yield Finding(id="home-not-own", nodes=(node.name,), cause=cause, fix=fix)


def _obstacles(survey: Survey) -> Iterator[Finding]:
    yield from directory_faults(survey)
    yield from _common_homes(survey)
    for name, user in survey.cluster.settings.users.items():
        found = _existing(survey, name) if _from_directory(survey, name) else None
        if found and (user.uid or found.uid, user.gid or found.gid) != found[:2]:
            cause = f"{name} has UID:GID {found.uid}:{found.gid} in the directory, which we never change"
            fix = f"Leave out `uid` and `gid` for {name} in the inventory."
            yield Finding(id="uid-gid-mismatch", nodes=(survey.cluster.head.name,), cause=cause, fix=fix)


STAGE = Stage("users", (_accounts,), remarks=_obstacles, resurvey=True)
