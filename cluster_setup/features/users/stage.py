"""Job users and service accounts, with the same numbers on every node."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from statistics import mode

from cluster_setup.core.inventory.values import SYSTEM_DIRECTORIES
from cluster_setup.core.resources.account import Account, Group, Home, group_member
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.results import Finding
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.core.survey import Survey
from cluster_setup.core.survey.facts import Passwd
from cluster_setup.features.users.homes import home_of
from cluster_setup.features.users.hooks import JOB_USER_GROUPS
from cluster_setup.features.users.settings import UserSettings
from cluster_setup.features.users.survey import FREE_IDS, Directory, in_directory

_NO_HOMES = {*SYSTEM_DIRECTORIES, ".", "/home", "/root", "/tmp", "/var/tmp", "/nonexistent"}


def _existing(survey: Survey, name: str) -> Passwd | None:
    """The account as most nodes have it."""
    found = [facts.accounts[name] for _, facts in survey.present if name in facts.accounts]
    return mode(found) if found else None


def _from_directory(survey: Survey, name: str) -> bool:
    return any(in_directory(facts, name) for facts in survey.facts.values())


def _numbers(survey: Survey) -> dict[str, tuple[int, int]]:
    """The UID and GID of each job user whom we may create."""
    users, everyone = survey.settings[UserSettings].users, survey.facts.values()
    taken = {number for user in users.values() for number in (user.uid, user.gid)}
    taken = taken.union(*(facts[Directory].taken for facts in everyone))
    # Beside a directory, a name without a number is more likely misspelt than new.
    has_directory = any(facts[Directory].services for facts in everyone)
    free = iter(() if has_directory else (number for number in FREE_IDS if number not in taken))
    found = {}
    for name, user in users.items():
        existing = _existing(survey, name)
        begun = (facts[Directory].lone_groups.get(name) for facts in everyone if not has_directory)
        uid = user.uid or (existing.uid if existing else next(filter(None, begun), None) or next(free, None))
        if uid and not _from_directory(survey, name):
            found[name] = uid, user.gid or (existing.gid if existing else uid)
    return found


def _job_users(context: NodeContext) -> Iterator[Resource]:
    groups = set()
    for name, user in context.settings[UserSettings].users.items():
        if numbers := context.survey.once(_numbers).get(name):
            uid, gid = numbers
            if gid not in groups:
                # Unless someone chose that number, a group that has it is a stranger's, and grants who knows what.
                yield Group(name, gid, any_name=bool(user.gid) or gid != uid or name in context.facts.accounts)
            groups.add(gid)
            yield Account(name, uid, gid, home_of(context, name), user.shell)
        if (numbers or name in context.facts.accounts) and not context.cluster.share_of(home_of(context, name)):
            yield Home(name, home_of(context, name), is_new=name not in context.facts.accounts)


def _service_accounts(context: NodeContext) -> Iterator[Resource]:
    for name, account in context.cluster.service_accounts.items():
        if account.needed and account.same_everywhere and not in_directory(context.facts, name):
            uid, gid, _ = context.survey.once(_existing, name) or (account.id, account.id, "")
            yield Group(name, gid, any_name=name in context.facts.accounts)
            yield Account(name, uid, gid)
        elif account.needed and name not in context.facts.accounts:  # Any number that it has will do.
            yield Group(name, account.id)
            yield Account(name, account.id, account.id)


def _memberships(context: NodeContext) -> Iterator[Resource]:
    common = list(JOB_USER_GROUPS.gather(context.cluster)) if context.cluster.job_users else []
    yield from common
    for name, user in context.settings[UserSettings].users.items():
        for group in (*user.groups, *(each.name for each in common)):
            yield group_member(name, group)


def _accounts(context: NodeContext) -> Iterator[Resource]:
    yield from _job_users(context)
    yield from _service_accounts(context)
    yield from _memberships(context)


def directory_faults(survey: Survey) -> Iterator[Finding]:
    settings = survey.settings[UserSettings]
    needed = {*settings.users, *(name for name, each in survey.cluster.service_accounts.items() if each.needed)}
    silent = {node.name for node, facts in survey.present if facts[Directory].down and needed - facts[Directory].local}
    for node, facts in survey.present:
        if node.name in silent:
            yield facts[Directory].error.finding(node.name)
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
        homes = {
            name: PurePosixPath(home_of(NodeContext(survey, node), name))
            for name in survey.settings[UserSettings].users
        }
        uses = Counter(path for own in homes.values() for path in (own, *own.parents))
        for name, path in homes.items():
            if name in facts.accounts and (
                uses[path] > 1 or str(path) in _NO_HOMES or str(path) in survey.cluster.shared_paths
            ):
                cause = f"{name}'s home, {path}, is not {name}'s alone"
                fix = "Give the account a home of its own, or take it out of `users` and of the `user_groups`."
                yield Finding(id="home-not-own", nodes=(node.name,), cause=cause, fix=fix)


def _obstacles(survey: Survey) -> Iterator[Finding]:
    yield from directory_faults(survey)
    yield from _common_homes(survey)
    for name, user in survey.settings[UserSettings].users.items():
        found = _existing(survey, name) if _from_directory(survey, name) else None
        if found and (user.uid or found.uid, user.gid or found.gid) != found[:2]:
            cause = f"{name} has UID:GID {found.uid}:{found.gid} in the directory, which we never change"
            fix = f"Leave out `uid` and `gid` for {name} in the inventory."
            yield Finding(id="uid-gid-mismatch", nodes=(survey.cluster.head.name,), cause=cause, fix=fix)


STAGE = Stage("users", (_accounts,), preflight=_obstacles, resurvey=True, refusals=("uid-gid-mismatch",))
