"""Move the homes that accounts have on their nodes into shared ones. New accounts get a shared home from the start."""

from collections import defaultdict
from collections.abc import Iterator

from cluster_setup.core.names import first_few
from cluster_setup.core.resources.account import Home
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.resources.running_work import work_listing
from cluster_setup.core.results import Finding
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.features.shared_homes.resources import MovedHome, own_processes
from cluster_setup.features.shared_homes.settings import homes
from cluster_setup.features.shared_homes.survey import KeptVersions, folder_for
from cluster_setup.features.shares.stage import maker_of_homes
from cluster_setup.features.users.settings import UserSettings
from cluster_setup.features.users.survey import in_directory


def _has_own_home(survey: Survey, facts: Facts, user: str) -> bool:
    return user in facts.accounts and not survey.cluster.share_of(facts.accounts[user].home)


def _unmovable(survey: Survey) -> dict[str, str]:
    """Return, for each user whose homes must stay where they are, why."""
    reasons = {}
    for _, facts in survey.present:
        for user in (user for user in survey.cluster.job_users if _has_own_home(survey, facts, user)):
            if in_directory(facts, user):
                reasons[user] = "the account comes from a user directory"
            elif user == facts.login:
                reasons[user] = "that is the inventory's login, which must work while the share does not"
    return reasons


def _moves(survey: Survey) -> dict[str, str]:
    """Return the new home of each user who has yet to get it on some node."""
    cluster, unmovable = survey.cluster, _unmovable(survey)
    return {
        name: user.home or f"{homes(cluster)}/{name}"
        for name, user in cluster.settings[UserSettings].users.items()
        if name not in unmovable and any(_has_own_home(survey, facts, name) for facts in survey.facts.values())
    }


def _create(context: NodeContext) -> Iterator[Resource]:
    for user, home in context.survey.once(_moves).items():
        share = context.cluster.share_of(home) or ""
        if context.node == maker_of_homes(context.cluster, share):
            yield Home(user, home, share, is_new=user not in context.facts.accounts, skeleton=False)


def _move(context: NodeContext) -> Iterator[Resource]:
    for user, new in context.survey.once(_moves).items():
        if _has_own_home(context.survey, context.facts, user):
            old, share = context.facts.accounts[user].home.rstrip("/"), context.cluster.share_of(new) or ""
            waits = not context.is_head and _has_own_home(context.survey, context.survey.head, user)
            head = context.cluster.head.name if waits else None
            yield MovedHome(
                user,
                old,
                new,
                folder_for(context.node),
                share,
                head,
                for_user=user,
                in_use_by=work_listing(own_processes(user)),
            )


def _move_on_head(context: NodeContext) -> Iterator[Resource]:
    """Move the head's homes first. Users work there, so its version of a file is the one that keeps the name."""
    return _move(context) if context.is_head else iter(())


def _move_on_workers(context: NodeContext) -> Iterator[Resource]:
    return iter(()) if context.is_head else _move(context)


def _preflight(survey: Survey) -> Iterator[Finding]:
    for user, why in _unmovable(survey).items():
        yield Finding(
            id="home-not-shared",
            severity="warning",
            nodes=tuple(node.name for node, facts in survey.present if _has_own_home(survey, facts, user)),
            cause=f"{user}'s home is not moved to the share: {why}",
            fix="If the nodes share that home already, list its directory under `shares`, with the server None.",
        )


def _kept_versions(survey: Survey) -> Iterator[str]:
    folders = defaultdict(list)
    for _, facts in survey.present:
        for user, folder in facts[KeptVersions].users.items():
            folders[user].append(f"~{user}/{folder}")
    for user, paths in folders.items():
        yield (
            f"The nodes had different versions of some of {user}'s files. All are kept: "
            f"see {first_few(paths, 3)}. This note goes when those folders do."
        )


STAGE = Stage(
    "homes",
    (_create, _move_on_head, _move_on_workers),
    preflight=_preflight,
    resurvey=True,
    refusals=("home-not-movable",),
    limitations=_kept_versions,
)
