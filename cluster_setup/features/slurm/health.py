"""The program by which Slurm drains a faulty node: this node's list of checks, followed by node/health-check."""

from collections.abc import Iterator
from importlib.resources import files

from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.resource import Deferred, Resource
from cluster_setup.core.shell import lines, sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.survey import TOOLS_PATH
from cluster_setup.features.munge.survey import ROUND_TRIP
from cluster_setup.features.rdma import selection
from cluster_setup.features.scratch.directories import MIN_INODES, WritableDirectory, job_directories, try_writing
from cluster_setup.features.shares.settings import shares_of
from cluster_setup.features.slurm.conf import LOGS, NODE_SPOOL
from cluster_setup.features.slurm.resources import HEALTH_CHECK, HEALTH_DRAIN_PREFIX, LOST_REASON
from cluster_setup.features.slurm.settings import uses_slurm

_HealthCheck = tuple[str, ...]
"""The arguments of `check` in node/health-check: a subject, a function and that function's arguments."""

_PROBES = sh(
    "export TRY_WRITING={try_writing} MIN_INODES={inodes} MUNGE_ROUND_TRIP={round_trip}",
    try_writing=lines(try_writing(sh('"$0"'), sh('"$1"')), sh('rm "$1"')).quoted,
    inodes=MIN_INODES,
    round_trip=ROUND_TRIP.quoted,
)
"""The probes that `verify` uses too. The health check judges them in shell, since a node may have no Python."""


def slurm_directory(path: str) -> WritableDirectory:
    """Describe a directory that Slurm's daemons write to. A node need not have all of them."""
    return WritableDirectory(path, "root", 50, optional=True, temporary=path == NODE_SPOOL)


def _shares(context: NodeContext) -> Iterator[_HealthCheck]:
    user = context.cluster.job_user
    for path, share in shares_of(context.cluster).items():
        if share.server is None and len(context.cluster.nodes) > 1 and not context.is_head:
            yield path, "mounted_or_served", path
        elif share.server not in (None, context.node.name):
            yield path, "mounted", path
        if share.read_only or (share.root_squash and user == "root"):
            yield path, "readable", path, user
        else:
            # Who may write to the top of a share, such as /home, is the site's to decide, and no fault of a node.
            yield path, "writable", path, user, "1", "Permission denied"


def _checks(context: NodeContext) -> Iterator[_HealthCheck]:
    """Yield the checks of `verify` that need no other node.

    The job user's home is left out: if that is full, other users can still work.
    """
    user, stack = context.cluster.job_user, context.facts[Stack]
    yield "the user directory", "known", user
    slurms = (NODE_SPOOL, LOGS) if uses_slurm(context.cluster) else ()
    for directory in (*job_directories(user), *map(slurm_directory, slurms)):
        yield directory.path, "writable", directory.path, directory.user, str(directory.megabytes)
    if uses_slurm(context.cluster):
        yield "MUNGE", "authenticates", user
    yield from _shares(context)
    for port in selection.ports(context.survey, context.node.name):
        yield port.name, "linked", port.device, str(port.number)
    if stack.devices:
        kind = stack.accelerator
        query = lines(TOOLS_PATH, kind.questions["devices"]).quoted
        paths = (device.file for device in stack.devices)
        yield kind.tool, "devices", kind.tool, query, kind.device_row, kind.faulty_row, *paths


def health_check(context: NodeContext) -> Iterator[Resource]:
    """Install the health check on a compute node. A job runs it as it restarts, and Slurm if `health_check` is set."""
    if not context.computes:
        yield File(HEALTH_CHECK, None)
    elif context.facts[Stack].trouble:
        yield Deferred(f"write {HEALTH_CHECK}", after="accelerator")
    else:
        yield File(HEALTH_CHECK, program(context), mode=0o755)


def program(context: NodeContext) -> str:
    values = sh(
        "NODE={node} MARK={mark} LOST={lost}", node=context.node.label, mark=HEALTH_DRAIN_PREFIX, lost=LOST_REASON
    )
    checks = (sh("    check {check}", check=check) for check in _checks(context))
    text = text_of(values, _PROBES, sh("checks() {"), *checks, sh("}\n"))
    return f"#!/bin/bash\n{text}{files(__package__).joinpath('node/health-check').read_text()}"
