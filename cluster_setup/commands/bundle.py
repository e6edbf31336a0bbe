"""`bundle`: collect all that provisioning would download, in one file."""

from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from cluster_setup.commands.driver.start import load_inventory
from cluster_setup.commands.survey import survey
from cluster_setup.core.bundle import files, survey_file
from cluster_setup.core.bundle.archive import packing
from cluster_setup.core.bundle.context import BundleContext
from cluster_setup.core.bundle.machine import Machine
from cluster_setup.core.bundle.web import Downloader
from cluster_setup.core.errors import ClusterSetupError, UsageError
from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.inventory.files import cache_directory
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.results import Finding, Report, merged
from cluster_setup.features.conda.recipe import system_packages
from cluster_setup.features.conda.settings import CondaSettings
from cluster_setup.features.packages.settings import PackageNodeSettings

_EXTRA = ("packaging", "rattler", "rpmfile", "solv", "tomli", "uv", "zstandard")


def bundle(inventory: str, output: Path, surveyed: Path | None, progress: Progress) -> Report:
    """Write the bundle to `output`. The nodes are surveyed, unless `surveyed` names a file that `survey` wrote."""
    if not all(map(find_spec, _EXTRA)):
        raise UsageError("Making a bundle needs more libraries. In the checkout, run: pip install '.[bundle]'")
    source = load_inventory(inventory)
    _, cluster = source.read(logins=False)
    collectors = [files.COLLECTOR, *(feature.bundle() for feature in cluster.features if feature.bundle)]
    for collector in collectors:
        collector.require(cluster)
    machines, report = _read_survey(cluster, surveyed) if surveyed else survey(source, progress)
    if not machines:
        return report
    systems = {name: machine.system for name, machine in machines.items()}
    try:
        web = Downloader(cache_directory() / "downloads", cluster.settings.ca_bundle)
        with packing(output, f"cluster-setup {version('cluster-setup')}", systems) as packer:
            context = BundleContext(cluster, machines, web, packer, progress.announce, report.findings.append)
            for title in dict.fromkeys(each.title for each in collectors):
                with progress.stage(title, report):
                    for collector in (each for each in collectors if each.title == title):
                        collector.collect(context)
    except OSError as error:
        raise ClusterSetupError(f"The bundle could not be made: {error}") from None
    report.findings[:] = merged(report.findings)
    megabytes, kinds = output.stat().st_size >> 20, ", ".join(sorted(set(systems.values())))
    report.notes.append(f"{output} has {megabytes} MB, for {kinds}. At the site, name it in the setting `bundle`.")
    return report


def _read_survey(cluster: Cluster, path: Path) -> tuple[Mapping[str, Machine], Report]:
    known, report = survey_file.read(path), Report()
    nodes = [node for node in cluster.nodes if node.name.lower() in known]
    if not nodes:
        raise UsageError(f"{path} has none of the inventory's nodes. Run `survey` again with this inventory.")
    if unknown := tuple(node.name for node in cluster.nodes if node.name.lower() not in known):
        cause, fix = "the node is not in the survey", "Survey again, unless it is installed just like a surveyed node."
        report.findings.append(Finding(id="not-surveyed", severity="warning", nodes=unknown, cause=cause, fix=fix))
    return {node.name: _with_inventory_packages(known[node.name.lower()], cluster, node) for node in nodes}, report


def _with_inventory_packages(machine: Machine, cluster: Cluster, node: Node) -> Machine:
    """Return the machine with the inventory's packages added, since the inventory may be newer than the survey."""
    envs = cluster.settings[CondaSettings].envs_on(node.name).values()
    listed = {*node.settings[PackageNodeSettings].packages, *system_packages(envs)}
    return machine.model_copy(update={"packages": tuple(sorted(listed.union(machine.packages)))})
