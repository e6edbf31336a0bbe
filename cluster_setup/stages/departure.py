"""What is done to a node that leaves the cluster. No account, package, environment or file of a user is deleted."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from shlex import quote

from cluster_setup.resources.block import Block
from cluster_setup.resources.file import HEADER, File
from cluster_setup.resources.nfs import Mount
from cluster_setup.resources.resource import Ensure, Resource
from cluster_setup.resources.service import stopped
from cluster_setup.stages import STAGES
from cluster_setup.stages.stage import Stage, View
from cluster_setup.survey.paths import BACKUPS, HOSTS, MUNGE_KEY

_KEYS = "/authorized_keys"


def users_with_the_heads_key(view: View) -> list[str]:
    """Their home is shared, or was copied. Either way the node has a key that the others must go on accepting."""
    return [user for user, key in view.facts.user_keys.items() if key == view.survey.head.user_keys.get(user)]


def _declared(view: View) -> Iterator[Resource]:
    """Less the files that the other nodes may be using."""
    shared = [view.home(user) for user in users_with_the_heads_key(view)]
    for each in (each for stage in STAGES for step in stage.steps for each in step(view)):
        path = PurePosixPath(each.writes() or "/")
        if not view.share_of(str(path)) and not any(map(path.is_relative_to, shared)):
            yield each


def _leave(view: View) -> Iterator[Resource]:
    facts = view.facts
    if facts.slurm_conf == "ours":
        yield stopped("slurmd")
    if view.survey.head.slurm_conf == "ours" and facts.munge_key == view.survey.head.munge_key:
        yield stopped("munge")
        yield File(MUNGE_KEY, None)
    if view.survey.head.slurm_conf == "ours":
        copies = f"{BACKUPS}/*/files{MUNGE_KEY} {BACKUPS}/*/undone{MUNGE_KEY}"
        yield Ensure("remove the backups of the MUNGE key", f"! ls {copies} 2>&- | grep .", f"rm -f {copies}")
    for each in _declared(view):
        if isinstance(each, Mount) and each.ours:
            unit = f'"$(systemd-escape --path {quote(each.path)})"'
            yield Ensure(
                f"unmount {each.path}",
                test=f"! awk '{{ print $2 }}' /proc/mounts | grep -qxF {quote(each.path)}",
                fix=f"systemctl stop {unit}.automount {unit}.mount",
            )
        elif isinstance(each, Block) and each.path == "/etc/fstab":
            yield replace(each, lines=())
        elif isinstance(each, Block) and each.path.endswith(_KEYS):
            # Someone may log in by one of these.
            outside = view.settings.users[each.user].ssh_keys if each.user in view.settings.users else ()
            yield replace(each, lines=outside)


def _undo(view: View) -> Iterator[Resource]:
    """Its own name must still resolve, and no login may be lost, so /etc/hosts and sshd stay as they are."""
    for each in _declared(view):
        if isinstance(each, Block) and each.path != HOSTS and not each.path.endswith(_KEYS):
            yield Block(each.path, (), user=each.user)
        elif isinstance(each, File) and each.path.startswith("/etc/cluster-setup/"):
            yield File(each.path, None)
        elif isinstance(each, File) and not each.path.startswith(view.settings.conda_prefix):
            path = quote(each.path)  # The node may have a file of someone else's there.
            yield Ensure(f"remove {each.path}", f"! grep -qsxF {quote(HEADER)} {path}", f"rm {path}", path=each.path)


LEAVE = Stage("leave", (_leave,))
UNDO = Stage("undo", (_undo,))
