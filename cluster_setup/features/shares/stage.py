"""Export and mount the shared directories, at the same path on every node."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.inventory.cluster import SHARED_PATHS
from cluster_setup.core.resources.account import Group, Home
from cluster_setup.core.resources.block import Block
from cluster_setup.core.resources.file import ENTER, File, text_of
from cluster_setup.core.resources.resource import Ensure, Resource
from cluster_setup.core.resources.running_work import RESTORE_GUARDS
from cluster_setup.core.resources.service import Service
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext, Stage, jobs_on_dropped_nodes
from cluster_setup.core.survey import Survey
from cluster_setup.features.hosts.names import node_addresses
from cluster_setup.features.shares.resources import Exported, Mount, work_on_dropped_mounts
from cluster_setup.features.shares.settings import Share, ShareSettings, shares_of
from cluster_setup.features.shares.survey import ShareFacts
from cluster_setup.features.users.homes import home_of
from cluster_setup.features.users.hooks import JOB_USER_GROUPS

SHARE_GROUP, _SHARE_GID = "cluster-share", 64901
_EXPORTS = "/etc/exports.d/cluster-setup.exports"
# Mounted on first use, so that neither the order of boots nor a dead server holds up a node.
_ON_DEMAND = "_netdev,nofail,x-systemd.automount,x-systemd.mount-timeout=30"


def _served(context: NodeContext) -> dict[str, Share]:
    """Return the shares that this node exports, by their directory on it."""
    return {
        share.export or path: share
        for path, share in shares_of(context.cluster).items()
        if share.server == context.node.name
    }


def _packages(context: NodeContext) -> Iterator[str]:
    for share in shares_of(context.cluster).values():
        if share.server:
            yield from context.distro.packages["nfs-server" if share.server == context.node.name else "nfs-client"]


def _directory(context: NodeContext, path: str) -> Resource:
    """Return the resource that creates a directory to export.

    Inside another share a user may have put a link in its place, to have something of root's exported.
    """
    enter = sh("{functions}\nenter {path}", functions=ENTER, path=path)
    test = sh("[ -d {path} ]", path=path)
    if context.cluster.share_of(str(PurePosixPath(path).parent)):
        test = sh("{exists} && ({enter})", exists=test, enter=enter)
    return Ensure(f"create {path}", test, fix=enter)


def _open_to_job_users(path: str) -> Resource:
    return Ensure(
        f"let the group {SHARE_GROUP} write to {path}",
        test=sh(
            "find {path}/ -maxdepth 0 -group {group} -perm -070 | grep . || getfacl -p {path} | grep -x {entry}",
            path=path,
            group=SHARE_GROUP,
            entry=f"group:{SHARE_GROUP}:rwx",
        ),
        # A directory that someone has given an owner or a group keeps them. The sticky bit guards root's entries.
        fix=sh(
            """{functions}
            enter {path}; owner=$(stat -c %u:%g .)
            if [ "$owner" = 0:0 ]; then chgrp {group} .; chmod g+rwxs,+t .; else setfacl -m group:{group}:rwx .; fi""",
            functions=ENTER,
            path=path,
            group=SHARE_GROUP,
        ),
    )


def _export(context: NodeContext) -> Iterator[Resource]:
    served, exports = _served(context), []
    addresses = node_addresses(context.survey) if served else {}
    clients = tuple(address for name, address in addresses.items() if name != context.node.name)
    for path, share in served.items():
        yield _directory(context, path)
        if context.cluster.job_users and not share.read_only and path != "/home":
            yield _open_to_job_users(path)
        options = ("ro" if share.read_only else "rw", "root_squash" if share.root_squash else "no_root_squash")
        exports.append(Exported(path, clients, (*options, "sync", "no_subtree_check"), membership=True))
    # A path with no client after it would be exported to the world.
    lines = [f"{export.path} {client}({','.join(export.options)})" for export in exports for client in clients]
    serves = bool(exports) and not context.facts.container
    text, leaving = text_of(*lines) if serves else None, context.survey.once(jobs_on_dropped_nodes)
    yield File(_EXPORTS, text, then=sh("exportfs -ra || true"), membership=True, in_use_by=leaving)
    if serves:
        yield Service(context.distro.nfs_unit)
        yield from exports


def _mount(context: NodeContext) -> Iterator[Resource]:
    admins_mounts = context.facts[ShareFacts].admin_mounts
    lines, mounts = {}, []
    for path, share in shares_of(context.cluster).items():
        export = share.export or path
        if share.server == context.node.name:
            if export != path:
                lines[path] = f"{export} {path} none bind,nofail 0 0"
                mounts.append(Mount(path, (export,)))
        elif share.server:
            address = node_addresses(context.survey).get(share.server, share.server)
            options = ",".join(filter(None, ["ro" if share.read_only else "rw", _ON_DEMAND, share.options]))
            lines[path] = f"{address}:{export} {path} nfs {options} 0 0"
            sources = f"{address}:{export}", f"{share.server}:{export}"
            mounts.append(Mount(path, sources, share.read_only, ours=path not in admins_mounts))
    ours = tuple(line for path, line in lines.items() if path not in admins_mounts)
    yield Block("/etc/fstab", ours, in_use_by=work_on_dropped_mounts("\n".join(ours)))
    yield from mounts


def maker_of_homes(cluster: Cluster, path: str) -> Node:
    """Return the node that creates homes on the share: if it can be, its server, where root is never squashed."""
    return cluster.by_name.get(shares_of(cluster)[path].server or "", cluster.head)


def _shared_homes(context: NodeContext) -> Iterator[Resource]:
    for user in context.cluster.job_users:
        path = context.cluster.share_of(home_of(context, user))
        if path and context.node == maker_of_homes(context.cluster, path):
            yield Home(user, home_of(context, user), path, is_new=user not in context.facts.accounts)


def _servers_in_containers(survey: Survey) -> Iterator[Finding]:
    shared_dir = survey.settings[ShareSettings].shared_dir
    for path, share in shares_of(survey.cluster).items():
        setting = "nfs_server" if path == shared_dir else f"the server of {path} under shares"
        server = survey.facts.get(share.server or "")
        if share.server and server and server.container and len(survey.cluster.nodes) > 1:
            yield Finding(
                id="nfs-in-container",
                nodes=(share.server,),
                cause=f"the node cannot export {path}: it is a container, and an NFS server is part of the kernel",
                fix=f"Bind-mount one directory of the host at {path} in every container, and set {setting} to None. "
                "Or set it to a server that is not a container.",
            )


def _share_group(cluster: Cluster) -> Iterator[Group]:
    if any(share.server in cluster.by_name for share in shares_of(cluster).values()):
        yield Group(SHARE_GROUP, _SHARE_GID)


STAGE = Stage(
    "nfs",
    (_export, _mount, _shared_homes),
    _packages,
    _servers_in_containers,
    resurvey=True,
    refusals=("mount-hides-files", "mount-conflict"),
)
HOOKS = (
    SHARED_PATHS.add(lambda cluster: [(path, bool(share.server)) for path, share in shares_of(cluster).items()]),
    JOB_USER_GROUPS.add(_share_group),
    RESTORE_GUARDS.always(("/etc/fstab", work_on_dropped_mounts)),
)
