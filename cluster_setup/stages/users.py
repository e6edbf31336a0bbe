"""Job users and service accounts, with the same numbers on every node."""

from collections.abc import Iterator
from statistics import mode

from cluster_setup.resources.account import Account, Group, group_member, home
from cluster_setup.resources.resource import Resource
from cluster_setup.stages.stage import Stage, View
from cluster_setup.survey import Survey
from cluster_setup.survey.facts import Passwd

# Above useradd's range, so that the numbers it gives to later users do not jump. Debian reserves 64030 for Slurm.
SLURM_ID = 64030
MUNGE_ID = 64900
SHARE_GID = 64901
SHARE_GROUP = "cluster-share"


def _existing(survey: Survey, name: str) -> Passwd | None:
    """The account as most nodes have it."""
    found = [facts.accounts[name] for _, facts in survey.present if name in facts.accounts]
    return mode(found) if found else None


def _job_users(view: View) -> Iterator[Resource]:
    groups = set()
    for name, user in view.settings.users.items():
        existing = _existing(view.survey, name)
        gid = user.gid or (existing.gid if existing else user.uid)
        if gid not in groups:
            # Unless someone chose that number, a group that has it is a stranger's, and grants who knows what.
            yield Group(name, gid, any_name=bool(user.gid) or gid != user.uid or name in view.facts.accounts)
        groups.add(gid)
        yield Account(name, user.uid, gid, view.home(name), user.shell)
        if not view.share_of(view.home(name)):
            yield home(name, view.home(name))


def _service_accounts(view: View) -> Iterator[Resource]:
    if not view.settings.slurm:
        return
    uid, gid, _ = _existing(view.survey, "slurm") or (SLURM_ID, SLURM_ID, "")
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


STAGE = Stage("users", (_accounts,), resurvey=True)
