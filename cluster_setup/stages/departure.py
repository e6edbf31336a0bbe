"""What is done to a node that leaves the cluster. No account, package, environment or file of a user is deleted."""

from collections.abc import Iterator
from dataclasses import replace
from shlex import quote

from cluster_setup.resources.block import Block
from cluster_setup.resources.file import File
from cluster_setup.resources.nfs import Mount
from cluster_setup.resources.resource import Ensure, Resource
from cluster_setup.resources.service import stopped
from cluster_setup.stages import STAGES
from cluster_setup.stages.stage import Stage, View
from cluster_setup.survey.paths import HOSTS, MUNGE_KEY


def _declared(view: View) -> Iterator[Resource]:
    """Less the files of homes on a share, which the other nodes go on using."""
    resources = (each for stage in STAGES for step in stage.steps for each in step(view))
    return (each for each in resources if not view.share_of(each.writes() or "/"))


def _leave(view: View) -> Iterator[Resource]:
    if view.facts.slurm_conf == "ours":
        yield from map(stopped, ("slurmd", "munge"))
        yield File(MUNGE_KEY, None)
    for each in _declared(view):
        if isinstance(each, Mount) and each.ours:
            unit = f'"$(systemd-escape --path {quote(each.path)})"'
            yield Ensure(
                f"unmount {each.path}",
                test=f"! awk '{{ print $2 }}' /proc/mounts | grep -qxF {quote(each.path)}",
                fix=f"systemctl stop {unit}.automount {unit}.mount",
            )
        elif isinstance(each, Block) and each.path.endswith(("/authorized_keys", "/etc/fstab")):
            yield replace(each, lines=())


def _undo(view: View) -> Iterator[Resource]:
    """Its own name must still resolve, and a login must not be lost, so /etc/hosts and sshd stay as they are."""
    for each in _declared(view):
        if isinstance(each, Block) and each.path != HOSTS:
            yield Block(each.path, (), user=each.user)
        elif isinstance(each, File) and not each.path.startswith(view.settings.conda_prefix):
            yield replace(each, content=None)


LEAVE = Stage("leave", (_leave,))
UNDO = Stage("undo", (_undo,))
