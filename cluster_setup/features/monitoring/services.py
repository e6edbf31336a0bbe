"""The services of monitoring. They have their own names and ports, so that a site's Prometheus can run beside them."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cluster_setup.client.monitoring import DIRECTORY, PROMETHEUS_PORT
from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.obstacles import AddressTaken
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.resources.service import RELOAD_UNITS, UNITS, drop_in_of, service, stopped, unit_file
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.monitoring.resources import ACCOUNT, UnshownFile
from cluster_setup.features.monitoring.settings import has_exporters, has_servers
from cluster_setup.features.slurm.settings import uses_slurm
from cluster_setup.features.user_tools.survey import UserToolFacts

METRICS = "/run/cluster-setup-metrics"
"""Where the collectors write. It is in memory, so that a full disk can still be reported."""


@dataclass(frozen=True)
class MonitoringService:
    """A service that runs one script."""

    name: str
    title: str
    user: str = ACCOUNT
    port: int | None = None
    files: tuple[str, ...] = ()
    """The other files that are removed with it. A relative path is inside `DIRECTORY`."""

    @property
    def unit(self) -> str:
        return f"cluster-setup-{self.name}"

    @property
    def unit_path(self) -> str:
        return f"{UNITS}/{self.unit}.service"

    @property
    def script(self) -> str:
        return f"{DIRECTORY}/{self.name}.sh"

    def running(
        self, context: NodeContext, script: str, ready: Shell, reads: Sequence[str] = (), *settings: str
    ) -> Iterator[Resource]:
        """Yield its unit with any further `settings`, its script and its service. A change in `reads` restarts it."""
        about = (f"Description={self.title}", "Wants=network-online.target", "After=network-online.target")
        run = (f"ExecStart=/bin/bash {self.script}", f"User={self.user}", "Restart=always", "RestartSec=5", *settings)
        taken = [AddressTaken(self.unit, self.port)] if self.port else []
        yield unit_file(f"{self.unit}.service", "multi-user.target", "[Unit]", *about, "[Service]", *run)
        yield File(self.script, text_of(script))
        loaded = [*reads, self.script, self.unit_path]
        yield from service(self.unit, loaded, ready, context.distro.old_systemd, stopped_by=taken)

    def removed(self) -> Iterator[Resource]:
        """Yield the resources that stop it and delete its files. The unit goes last, since the survey looks for it."""
        yield stopped(self.unit)
        yield from (UnshownFile(posixpath.join(DIRECTORY, name), None) for name in self.files)
        yield from (File(self.script, None), File(drop_in_of(self.unit), None))
        yield File(self.unit_path, None, then=RELOAD_UNITS)


def http_probe(url: str) -> Shell:
    """Return a test of whether a server answers at the URL, even if it only asks for a password."""
    return sh("curl --disable --noproxy '*' --max-time 5 -sS --output /dev/null {url}", url=url)


COLLECTOR = MonitoringService("collector", "Writes this node's metrics", "root", files=("checks",))
SLURM_COLLECTOR = MonitoringService(
    "slurm-collector", "Writes Slurm's metrics", "root", files=(f"{METRICS}/slurm.prom",)
)
EXPORTER = MonitoringService(
    "exporter", "Serves this node's metrics", port=19100, files=("rules.yml", "targets.yml", "scrape.yml")
)
PROMETHEUS = MonitoringService("prometheus", "Prometheus", port=PROMETHEUS_PORT, files=("prometheus.yml",))
ALERTMANAGER = MonitoringService(
    "alertmanager", "Alertmanager", port=19093, files=("alertmanager.yml", "logins.yml", "password")
)
ALL = (PROMETHEUS, ALERTMANAGER, EXPORTER, SLURM_COLLECTOR, COLLECTOR)
"""In the order in which they are stopped. The servers go first, or they would send alerts about the rest."""


def wanted(context: NodeContext) -> list[MonitoringService]:
    """Return the services that the node is to run."""
    cluster = context.cluster
    reads_slurm = context.is_head and uses_slurm(cluster) and context.facts[UserToolFacts].has_python
    services = [COLLECTOR, EXPORTER, *[SLURM_COLLECTOR] * reads_slurm] if has_exporters(cluster) else []
    return services + [ALERTMANAGER, PROMETHEUS] * (context.is_head and has_servers(cluster))
