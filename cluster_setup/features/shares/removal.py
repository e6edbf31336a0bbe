"""The shares' part in `remove`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from cluster_setup.core.inventory import Cluster
from cluster_setup.core.removal import Removal
from cluster_setup.core.resources.block import Block
from cluster_setup.core.resources.resource import Ensure, Resource
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.shares.resources import Mount
from cluster_setup.features.shares.settings import shares_of


def _unmounted(path: str) -> Resource:
    return Ensure(
        f"unmount {path}",
        test=sh("awk -v path={path} '$2 == path { exit 1 }' /proc/mounts", path=path),
        fix=sh('unit=$(systemd-escape --path {path}); systemctl stop "$unit.automount" "$unit.mount"', path=path),
    )


def _objections(cluster: Cluster, leaving: Collection[str]) -> Iterator[str]:
    for path, share in shares_of(cluster).items():
        if share.server in leaving:
            yield f"{share.server} serves {path}. Provision with another server for it first."


def _leave(context: NodeContext, declared: Sequence[Resource]) -> Iterator[Resource]:
    for resource in declared:
        if isinstance(resource, Block) and resource.path == "/etc/fstab":
            yield replace(resource, lines=())
        elif isinstance(resource, Mount) and resource.ours:
            yield _unmounted(resource.path)


REMOVAL = Removal(objections=_objections, leave=_leave)
