"""Give logins limits that are fit for training. Slurm jobs get theirs from slurmd's unit."""

from collections.abc import Iterator

from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.resource import Ensure, Resource
from cluster_setup.core.resources.service import LOGIND
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.features.limits.survey import HardLimits

_NEIGHBOURS = "net.ipv4.neigh.default"
_FIT_USUAL_TABLE = 256
"""The nodes that fit into Linux's usual 1,024 neighbours, if each is on four networks."""
# Asking logind itself would start it. Testing the link is quicker than systemctl, but an old systemd makes none.
_LOGIND_RUNS = sh(
    "{ [ -L /run/systemd/units/invocation:systemd-logind.service ] || systemctl is-active systemd-logind; }"
)
# An old logind lacks the property.
_KEEPS_IPC = sh("""[ "$(busctl get-property {logind} RemoveIPC)" != 'b true' ]""", logind=LOGIND)


def open_files(facts: Facts) -> tuple[int, int]:
    """Return the soft and hard limit. The soft one is lower because some programs close every possible descriptor."""
    ceiling = facts[HardLimits].max_open_files
    return min(131_072, ceiling), min(1_048_576, ceiling)


def _limits(context: NodeContext) -> Iterator[Resource]:
    # Never more than can be granted: pam_limits would refuse the login.
    ceiling = context.facts[HardLimits].max_memlock
    memlock = "unlimited" if ceiling is None else ceiling // 1024
    soft, hard = open_files(context.facts)
    limits = (f"- memlock {memlock}", f"soft nofile {soft}", f"hard nofile {hard}")
    lines = [f"{user} {limit}" for user in context.cluster.logins for limit in limits]
    yield File("/etc/security/limits.d/90-cluster-setup.conf", text_of(*lines))

    # Otherwise logind deletes a running job's shared memory when its user logs out.
    yield File("/etc/systemd/logind.conf.d/90-cluster-setup.conf", text_of("[Login]", "RemoveIPC=no"))
    yield Ensure(
        "have logind keep shared memory after logout",
        test=sh("! {runs} || {keeps_ipc}", runs=_LOGIND_RUNS, keeps_ipc=_KEEPS_IPC),
        # A restart would end graphical logins.
        fix=sh(
            """systemctl kill --kill-who=main --signal=HUP systemd-logind
            for _ in 1 2 3 4 5; do {keeps_ipc} || sleep 1; done""",
            keeps_ipc=_KEEPS_IPC,
        ),
    )
    # Otherwise each of mpirun's logins first starts that user's systemd, which takes a third of its time.
    for user in dict.fromkeys(["root", context.cluster.job_user]):
        yield Ensure(
            f"keep {user}'s session manager running between logins",
            test=sh("[ -e /var/lib/systemd/linger/{user} ] || ! systemctl is-active systemd-logind", user=user),
            fix=sh("loginctl enable-linger {user}", user=user),
        )


def _neighbour_table(context: NodeContext) -> Iterator[Resource]:
    """Make room for every node's address on each of several networks. A full table drops packets at random."""
    sizes = {"gc_thresh1": 8192, "gc_thresh2": 32768, "gc_thresh3": 65536}
    text = text_of(*(f"{_NEIGHBOURS}.{name} = {size}" for name, size in sizes.items()))
    is_needed = len(context.cluster.nodes) > _FIT_USUAL_TABLE and not context.facts.container
    # The low number lets the administrator's own files override it.
    load = sh("/lib/systemd/systemd-sysctl --prefix={prefix}", prefix=_NEIGHBOURS)
    yield File("/etc/sysctl.d/20-cluster-setup.conf", text if is_needed else None, then=load)


def _capped(survey: Survey) -> Iterator[str]:
    limits = (facts[HardLimits].max_memlock for facts in survey.facts.values())
    if caps := [limit for limit in limits if limit is not None]:
        yield f"Containers cannot raise locked memory above {min(caps) // 1024} KiB; for RDMA, raise it on their host."


STAGE = Stage("limits", (_limits, _neighbour_table), preflight=_capped)
