"""Slurm from source, a part of the stage slurm: it is built once for each system, and installed on every node."""

from collections.abc import Iterator
from functools import partial

from cluster_setup.core.inventory import Node
from cluster_setup.core.remote import NodeError
from cluster_setup.core.resources.downloads import NETWORK_FIX, Download
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.resources.running_work import all_jobs
from cluster_setup.core.results import Finding
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.survey import Survey
from cluster_setup.features.slurm.build import MANIFEST, Build, BuiltSlurm, InstalledSlurm
from cluster_setup.features.slurm.settings import SlurmSettings
from cluster_setup.features.slurm.survey import SlurmFacts, runs_our_slurm
from cluster_setup.features.slurm.versions import understands


def _builders(survey: Survey) -> dict[str, Node]:
    """Map each system to its first node, which builds. That is the same in every run, so only it needs the tools."""
    return {facts.system: node for node, facts in reversed(survey.present)}


def _builds(context: NodeContext) -> bool:
    return context.survey.once(_builders)[context.facts.system] == context.node


def _build_for(context: NodeContext) -> Build:
    settings = context.settings[SlurmSettings]
    source = Download(settings.slurm_source or "", settings.slurm_source_sha256, context.network, ".slurm-source")
    return Build(source, context.facts.system)


def packages(context: NodeContext) -> Iterator[str]:
    """Yield the libraries that the build needs at run time, and on a builder the build tools."""
    yield from context.distro.packages["slurm-libraries"]
    yield from context.distro.packages["slurm-build"] if _builds(context) else ()


def watched_files(context: NodeContext) -> list[str]:
    """Return the files whose change means that another build was installed, so that the daemons must restart."""
    return [MANIFEST] if context.settings[SlurmSettings].slurm_source else []


def build(context: NodeContext) -> Iterator[Resource]:
    """Build Slurm on its system's builder, unless some node has that build already."""
    if not (context.settings[SlurmSettings].slurm_source and _builds(context)):
        return
    wanted = _build_for(context)
    if not context.survey.node_with_download(wanted.name):
        urls = [] if wanted.source.name in context.facts.cached else [wanted.source.source]
        fix = f"{NETWORK_FIX} Or set `slurm_source` to a file on the controller."
        yield BuiltSlurm(wanted, context.facts.address, context.reachable(urls, fix))


def _check_upgrade(running: str, version: str) -> None:
    if not understands(version, running):
        raise NodeError(
            f"Slurm {version} cannot read the state that {running} has saved, so its jobs would be lost",
            fix="Upgrade by at most two releases at a time; to 24.11 or later, three. A downgrade is not possible.",
            id="slurm-version-window",
        )


def install(context: NodeContext) -> Iterator[Resource]:
    """Install the build for this node's system, once no job runs there."""
    if context.settings[SlurmSettings].slurm_source:
        wanted = _build_for(context)
        running = context.facts[SlurmFacts].version if runs_our_slurm(context.facts) else ""
        holder, check_version = context.survey.node_with_download(wanted.name), partial(_check_upgrade, running)
        # A step that is running loads its plugins as it needs them, and refuses those of another version.
        yield InstalledSlurm(wanted, context.facts.address, holder, check_version, in_use_by=all_jobs())


def preflight(survey: Survey) -> Iterator[Finding]:
    """Refuse a run that needs a build whose builder is outside --limit."""
    systems = {facts.system for node, facts in survey.present if node.name in survey.targets}
    for system, node in survey.once(_builders).items():
        if system in systems and node.name not in survey.targets and any(build(NodeContext(survey, node))):
            yield Finding(
                id="slurm-not-built",
                nodes=(node.name,),
                cause=f"the node builds Slurm for {system}, but is outside --limit",
                fix=f"Add {node.name} to --limit.",
            )
