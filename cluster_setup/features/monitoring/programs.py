"""Prometheus's programs: the distribution's, or else its makers' own builds."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.downloads import Download
from cluster_setup.core.resources.resource import Blocked, BundleMember, Difference, Ensure, Requirement, Resource
from cluster_setup.core.resources.service import UNITS
from cluster_setup.core.shell import sh, words
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.monitoring.settings import MonitoringSettings, has_exporters, has_servers

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Program:
    """One of Prometheus's programs, and where a node gets it."""

    name: str
    package: str
    """Debian's name for its package, its program and its unit."""
    version: str
    """The version that is downloaded where the distribution has no package."""
    checksums: Mapping[str, str]

    def archive(self, architecture: str) -> str:
        return f"{self.name}-{self.version}.linux-{_ARCHITECTURES[architecture]}"

    def url(self, cluster: Cluster, architecture: str) -> str:
        site = cluster.settings[MonitoringSettings].monitoring_downloads.rstrip("/")
        return f"{site}/{self.name}/releases/download/v{self.version}/{self.archive(architecture)}.tar.gz"

    def packages(self, context: NodeContext) -> tuple[str, ...]:
        return context.distro.packages_for(self.name, context.facts.release)

    def path(self, context: NodeContext) -> str:
        return (
            f"/usr/bin/{self.package}" if self.packages(context) else f"/opt/cluster-setup/{self.name}-{self.version}"
        )

    def masked_unit(self) -> Resource:
        """Return a resource that masks the package's own unit before it is installed, unless the node has that unit."""
        unit = f"{self.package}.service"
        return Ensure(
            f"mask {unit}, which would listen on every address",
            test=sh("[ -e {path} ] || systemctl cat {unit} 2>/dev/null", path=f"{UNITS}/{unit}", unit=unit),
            fix=words("systemctl", "mask", "--quiet", unit),
        )

    def build(self, context: NodeContext) -> Iterator[Resource]:
        """Yield the makers' build, if the distribution has no package."""
        if self.packages(context):
            return
        architecture = context.facts.architecture
        if architecture not in self.checksums:
            cause = f"no build of {self.name} is known for {architecture}"
            yield Blocked(
                f"install {self.name}", NodeError(cause, fix="Turn `monitoring` off.", id="no-package-source")
            )
            return
        url = self.url(context.cluster, architecture)
        download = Download(url, self.checksums[architecture], context.network, ".tar.gz")
        yield Build(
            path=self.path(context),
            download=download,
            member=f"{self.archive(architecture)}/{self.name}",
            address=context.facts.address,
            origin=context.survey.node_with_download(download.name),
            needs=context.reachable([url], "Set `monitoring_downloads` to a mirror, or use a `bundle`."),
        )


@dataclass(frozen=True, kw_only=True)
class Build(Resource):
    """A program from an archive. Like a package, it is not backed up, and stays when it is no longer needed."""

    path: str
    download: Download
    member: str
    address: str
    origin: str | None
    needs: tuple[Requirement, ...]

    def probe(self) -> Script:
        return Script(sh("if {path} --version >/dev/null 2>&1; then echo works; fi", path=self.path))

    def compare(self, seen: str) -> Difference | None:
        return None if seen else Difference(f"install {self.path}")

    def requirements(self, seen: str) -> Iterable[Requirement]:
        return () if self.origin else self.needs

    def bundled(self, seen: str) -> Iterable[BundleMember]:
        return self.download.bundled

    def space(self) -> Mapping[str, int]:
        return {self.path: 150, self.download.path: 110}

    def apply(self, node: Remote, seen: str) -> None:
        unpack = sh(
            """mkdir -p {directory}; trap 'rm -f "$new"' EXIT; new={path}.new
            tar -xzOf {archive} {member} >"$new"; chmod 755 "$new"; sync "$new"; mv -T "$new" {path}""",
            directory=self.path.rpartition("/")[0],
            archive=self.download.deliver(node, self.address, self.origin),
            member=self.member,
            path=self.path,
        )
        node.check(unpack, timeout=300)


NODE_EXPORTER = Program(
    "node_exporter",
    "prometheus-node-exporter",
    "1.9.1",
    {
        "x86_64": "becb950ee80daa8ae7331d77966d94a611af79ad0d3307380907e0ec08f5b4e8",
        "aarch64": "848f139986f63232ced83babe3cad1679efdbb26c694737edc1f4fbd27b96203",
    },
)
PROMETHEUS = Program(
    "prometheus",
    "prometheus",
    "2.53.5",
    {
        "x86_64": "456eb31530484d181e860e329fa0c6628e79eb388fac670cdeb4fa5d57c74ed9",
        "aarch64": "c47274a855b6df116f5f8b6e8583a8f4f482e22e9cff9faf2518f444639a28e0",
    },
)
ALERTMANAGER = Program(
    "alertmanager",
    "prometheus-alertmanager",
    "0.28.1",
    {
        "x86_64": "5ac7ab5e4b8ee5ce4d8fb0988f9cb275efcc3f181b4b408179fafee121693311",
        "aarch64": "d8832540e5b9f613d2fd759e31d603173b9c61cc7bb5e3bc7ae2f12038b1ce4f",
    },
)


def programs_of(cluster: Cluster, node: Node) -> list[Program]:
    servers = [PROMETHEUS, ALERTMANAGER] if node == cluster.head and has_servers(cluster) else []
    return [NODE_EXPORTER, *servers] if has_exporters(cluster) else []
