"""What is done to a node that leaves the cluster. No account, package, environment or file of a user is deleted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from cluster_setup.core.paths import BACKUPS, HOSTS, MUNGE_KEY
from cluster_setup.core.remote import Remote, Script
from cluster_setup.core.resources.block import Block
from cluster_setup.core.resources.file import HEADER, File
from cluster_setup.core.resources.resource import Difference, Ensure, Resource
from cluster_setup.core.resources.service import stopped
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.stage import Stage, View
from cluster_setup.features.all_stages import STAGES
from cluster_setup.features.shares.resources import Mount

_KEYS = "/authorized_keys"
_ON_A_SHARE = "on a share\n"


@dataclass(frozen=True)
class UnlessShared(Resource):
    """Another resource, which is left out if links lead from its file into a share: the other nodes use that file."""

    inner: Resource
    shares: tuple[str, ...]
    """Those that we mount. They are not looked at, since their server may be down."""
    sites_shares: tuple[str, ...]
    """Those that the site has set up, whose paths may be links themselves."""

    def probe(self) -> Script:
        inner = self.inner.probe()
        text = sh(
            """real=$(readlink -m {path})
            set -- {shares} {resolved}
            for share; do
                [[ $real != "$share"/* ]] || { printf %s {answer}; exit; }
            done
            {probe}""",
            path=self.writes() or "/",
            shares=self.shares,
            resolved=[sh('"$(readlink -m {path} || echo {path})"', path=path) for path in self.sites_shares],
            answer=_ON_A_SHARE,
            probe=inner.text,
        )
        return Script(text, inner.timeout, inner.user)

    def compare(self, seen: str) -> Difference | None:
        return None if seen == _ON_A_SHARE else self.inner.compare(seen)

    def apply(self, node: Remote, seen: str) -> None:
        self.inner.apply(node, seen)

    def writes(self) -> str | None:
        return self.inner.writes()

    def reload(self) -> Shell:
        return self.inner.reload()


def _unless_shared(view: View, resource: Resource) -> Resource:
    ours = tuple(path for path, share in view.cluster.shares.items() if share.server)
    sites = tuple(path for path, share in view.cluster.shares.items() if not share.server)
    return UnlessShared(resource, ours, sites, for_user=resource.for_user)


def users_with_the_heads_key(view: View) -> list[str]:
    """Their home is shared, or was copied. Either way the node has a key that the others must go on accepting."""
    return [user for user, key in view.facts.user_keys.items() if key == view.survey.head.user_keys.get(user)]


def _declared(view: View) -> Iterator[Resource]:
    """Less the files that the other nodes may be using. Without a key on either node, a home may well be shared."""
    own, heads = view.facts.user_keys, view.survey.head.user_keys
    shared = [view.home(user) for user in view.cluster.logins if own.get(user) == heads.get(user)]
    for each in (each for stage in STAGES for step in stage.steps for each in step(view)):
        path = PurePosixPath(each.writes() or "/")
        if not view.share_of(str(path)) and not any(map(path.is_relative_to, shared)):
            yield each


def _no_backups_of_the_munge_key() -> Resource:
    copies = sh("{backups}/*/files{key} {backups}/*/undone{key}", backups=BACKUPS, key=MUNGE_KEY)
    none = sh('[ -z "$(find {copies} 2>/dev/null)" ]', copies=copies)
    return Ensure("remove the backups of the MUNGE key", test=none, fix=sh("rm -f {copies}", copies=copies))


def _unmounted(path: str) -> Resource:
    return Ensure(
        f"unmount {path}",
        test=sh("awk -v path={path} '$2 == path { exit 1 }' /proc/mounts", path=path),
        fix=sh('unit=$(systemd-escape --path {path}); systemctl stop "$unit.automount" "$unit.mount"', path=path),
    )


def _removed_if_ours(path: str) -> Resource:
    """The node may have a file of someone else's there."""
    is_ours = sh("grep -qsxF {header} {path}", header=HEADER, path=path)
    remove = sh("if {is_ours}; then rm {path}; fi", is_ours=is_ours, path=path)
    return Ensure(f"remove {path}", test=sh("! {is_ours}", is_ours=is_ours), fix=remove, path=path)


def _leave(view: View) -> Iterator[Resource]:
    facts, declared = view.facts, list(_declared(view))
    if facts.slurm_conf == "ours":
        yield stopped("slurmd")
    if view.survey.head.slurm_conf == "ours" and facts.munge_key == view.survey.head.munge_key:
        yield stopped("munge")
        yield _unless_shared(view, File(MUNGE_KEY, None))
    if view.survey.head.slurm_conf == "ours":
        yield _no_backups_of_the_munge_key()
    for each in declared:
        if isinstance(each, Block) and each.path.endswith(_KEYS):
            # Someone may log in by one of these.
            outside = view.settings.users[each.user].ssh_keys if each.user in view.settings.users else ()
            yield _unless_shared(view, replace(each, lines=outside, own=()))
    # Last, so that a share that is busy keeps nothing else from being done.
    for each in declared:
        if isinstance(each, Block) and each.path == "/etc/fstab":
            yield replace(each, lines=())
        elif isinstance(each, Mount) and each.ours:
            yield _unmounted(each.path)


def _undo(view: View) -> Iterator[Resource]:
    """Its own name must still resolve, and no login may be lost, so /etc/hosts and sshd stay as they are."""
    for each in _declared(view):
        if isinstance(each, Block) and each.path != HOSTS and not each.path.endswith(_KEYS):
            yield _unless_shared(view, Block(each.path, (), user=each.user))
        elif isinstance(each, File) and each.path.startswith("/etc/cluster-setup/"):
            yield _unless_shared(view, File(each.path, None))
        elif isinstance(each, File) and not each.path.startswith(view.settings.conda_prefix):
            yield _unless_shared(view, _removed_if_ours(each.path))


LEAVE = Stage("leave", (_leave,))
UNDO = Stage("undo", (_undo,))
