"""What every node runs: collectors that write metrics into files, and the exporter that serves those."""

from collections.abc import Iterator
from importlib.resources import files

from cluster_setup.client.monitoring import DIRECTORY
from cluster_setup.client.watcher.watcher import PROGRAM
from cluster_setup.core.resources.file import File
from cluster_setup.core.resources.resource import Deferred, Resource
from cluster_setup.core.shell import lines, sh, words
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.survey import TOOLS_PATH
from cluster_setup.features.monitoring import programs
from cluster_setup.features.monitoring.services import (
    COLLECTOR,
    EXPORTER,
    METRICS,
    SLURM_COLLECTOR,
    http_probe,
    wanted,
)
from cluster_setup.features.shares.settings import shares_of
from cluster_setup.features.slurm import database, health
from cluster_setup.features.slurm.settings import has_accounting, uses_slurm

_CHECKS = f"{DIRECTORY}/checks"
# Of the exporter's own collectors, those that cost little and cannot wait for a dead mount.
_BUILT_IN = ("cpu", "diskstats", "loadavg", "meminfo", "netdev", "textfile", "time")
_MAKE_METRICS = sh("umask 022; mkdir -p {path}", path=METRICS)


def daemons(context: NodeContext) -> Iterator[str]:
    """Yield the units that jobs need on the node."""
    cluster = context.cluster
    if len(cluster.nodes) > 1 and context.node.name in {share.server for share in shares_of(cluster).values()}:
        yield context.distro.nfs_unit
    if uses_slurm(cluster):
        yield from ["munge", *["slurmctld"] * context.is_head, *["slurmd"] * context.computes]
    if has_accounting(cluster) and context.is_head:
        yield from (database.UNIT, "slurmdbd")


def collector_script(context: NodeContext) -> str:
    """Return node/collector, after the lines that give it this node's daemons, shares and devices."""
    cluster, stack = context.cluster, context.facts[Stack]
    shares = {path: cluster.by_name.get(share.server or "") for path, share in shares_of(cluster).items()}
    devices = [
        f'vendor="{stack.accelerator.name}",device="{device.id}",gres_index="{stack.in_gres_order.index(device)}"'
        for device in stack.devices
    ]
    arrays = {
        "DAEMONS": list(daemons(context)),
        "SHARES": [f"{path}={server.label if server else ''}" for path, server in shares.items()],
        "OUTSIDE_SHARES": [path for path, server in shares.items() if context.is_head and not server],
        "DEVICES": devices,
    }
    values = lines(
        sh("OUT={out} CHECKS={checks}", out=METRICS, checks=_CHECKS),
        *(sh("{name}=({items})", name=name, items=items) for name, items in arrays.items()),
        sh("readings() {\n{ask}\n}", ask=lines(TOOLS_PATH, stack.accelerator.readings)),
    )
    return f"{values}\n{files(__package__).joinpath('node/collector').read_text()}"


def collector(context: NodeContext) -> Iterator[Resource]:
    if context.facts[Stack].trouble:
        yield Deferred(f"write {COLLECTOR.script}", after="accelerator")
        return
    yield File(_CHECKS, health.program(context), mode=0o755)
    ready = sh("test -e {path}", path=f"{METRICS}/disks.prom")
    yield from COLLECTOR.running(context, collector_script(context), ready)


def slurm_collector(context: NodeContext) -> Iterator[Resource]:
    if SLURM_COLLECTOR in wanted(context):
        (path,) = SLURM_COLLECTOR.files
        script = lines(_MAKE_METRICS, words("exec", PROGRAM, "metrics", path))
        yield from SLURM_COLLECTOR.running(context, script, sh("test -e {path}", path=path), [PROGRAM])


def exporter(context: NodeContext) -> Iterator[Resource]:
    address = f"{context.facts.address}:{EXPORTER.port}"
    script = words(
        "exec",
        programs.NODE_EXPORTER.path(context),
        f"--web.listen-address={address}",
        "--web.disable-exporter-metrics",
        "--collector.disable-defaults",
        [f"--collector.{name}" for name in _BUILT_IN],
        f"--collector.textfile.directory={METRICS}",
    )
    yield from EXPORTER.running(context, script, http_probe(f"http://{address}/"))
