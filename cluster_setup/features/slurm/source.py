"""The part of the stage slurm that builds it from source, once for each kind of node."""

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
from cluster_setup.features.slurm.versions import may_follow


def _builders(survey: Survey) -> dict[str, Node]:
    """The first node of each system. So it is the same in every run, and only it needs the tools."""
    return {facts.system: node for node, facts in reversed(survey.present)}


def _builds(context: NodeContext) -> bool:
    return context.survey.once(_builders)[context.facts.system] == context.node


def _build_for(context: NodeContext) -> Build:
    settings = context.settings[SlurmSettings]
    source = Download(settings.slurm_source or "", settings.slurm_source_sha256, context.network, ".slurm-source")
    return Build(source, context.facts.system)


def packages(context: NodeContext) -> Iterator[str]:
    yield from context.distro.packages["slurm-libraries"]
    yield from context.distro.packages["slurm-build"] if _builds(context) else ()


def loaded(context: NodeContext) -> list[str]:
    """The files by which a daemon can tell that another build was installed under it."""
    return [MANIFEST] if context.settings[SlurmSettings].slurm_source else []


def build(context: NodeContext) -> Iterator[Resource]:
    if (
        context.settings[SlurmSettings].slurm_source
        and _builds(context)
        and not context.survey.holder_of((wanted := _build_for(context)).name)
    ):
        urls = [] if wanted.source.name in context.facts.cached else [wanted.source.source]
        fix = f"{NETWORK_FIX} Or set `slurm_source` to a file on the controller."
        yield BuiltSlurm(wanted, context.facts.address, context.reachable(urls, fix))


def _admit(running: str, version: str) -> None:
    if not may_follow(running, version):
        raise NodeError(
            f"Slurm {version} cannot read the state that {running} has saved, so its jobs would be lost",
            fix="Upgrade by at most two releases at a time; to 24.11 or later, three. There is no way back.",
            id="slurm-version-window",
        )


def install(context: NodeContext) -> Iterator[Resource]:
    if context.settings[SlurmSettings].slurm_source:
        wanted, running = (
            _build_for(context),
            context.facts[SlurmFacts].version if runs_our_slurm(context.facts) else "",
        )
        holder = context.survey.holder_of(wanted.name)
        # A step that is running loads its plugins as it needs them, and refuses those of another version.
        yield InstalledSlurm(wanted, context.facts.address, holder, partial(_admit, running), in_use_by=all_jobs())


def obstacles(survey: Survey) -> Iterator[Finding]:
    systems = {facts.system for node, facts in survey.present if node.name in survey.targets}
    for system, node in survey.once(_builders).items():
        if system in systems and node.name not in survey.targets and any(build(NodeContext(survey, node))):
            yield Finding(
                id="slurm-not-built",
                nodes=(node.name,),
                cause=f"it is the node that builds Slurm for {system}, but it is outside --limit",
                fix=f"Add {node.name} to --limit.",
            )
