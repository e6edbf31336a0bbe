"""The part of the stage slurm that builds it from source, once for each kind of node."""

from collections.abc import Iterator
from functools import partial

from cluster_setup.core.inventory import Node
from cluster_setup.core.remote import NodeError
from cluster_setup.core.resources.downloads import NETWORK_FIX, Download
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.resources.running_work import all_jobs
from cluster_setup.core.results import Finding
from cluster_setup.core.stage import View
from cluster_setup.core.survey import Survey
from cluster_setup.features.slurm.build import MANIFEST, Build, BuiltSlurm, InstalledSlurm
from cluster_setup.features.slurm.settings import SlurmSettings
from cluster_setup.features.slurm.survey import SlurmFacts, runs_our_slurm
from cluster_setup.features.slurm.versions import may_follow


def _builders(survey: Survey) -> dict[str, Node]:
    """The first node of each system. So it is the same in every run, and only it needs the tools."""
    return {facts.system: node for node, facts in reversed(survey.present)}


def _builds(view: View) -> bool:
    return view.survey.once(_builders)[view.facts.system] == view.node


def _build_for(view: View) -> Build:
    settings = view.settings[SlurmSettings]
    source = Download(settings.slurm_source or "", settings.slurm_source_sha256, view.network, ".slurm-source")
    return Build(source, view.facts.system)


def packages(view: View) -> Iterator[str]:
    yield from view.distro.packages["slurm-libraries"]
    yield from view.distro.packages["slurm-build"] if _builds(view) else ()


def loaded(view: View) -> list[str]:
    """The files by which a daemon can tell that another build was installed under it."""
    return [MANIFEST] if view.settings[SlurmSettings].slurm_source else []


def build(view: View) -> Iterator[Resource]:
    if (
        view.settings[SlurmSettings].slurm_source
        and _builds(view)
        and not view.survey.holder_of((wanted := _build_for(view)).name)
    ):
        urls = [] if wanted.source.name in view.facts.cached else [wanted.source.source]
        fix = f"{NETWORK_FIX} Or set `slurm_source` to a file on the controller."
        yield BuiltSlurm(wanted, view.facts.address, view.reachable(urls, fix))


def _admit(running: str, version: str) -> None:
    if not may_follow(running, version):
        raise NodeError(
            f"Slurm {version} cannot read the state that {running} has saved, so its jobs would be lost",
            fix="Upgrade by at most two releases at a time; to 24.11 or later, three. There is no way back.",
            id="slurm-version-window",
        )


def install(view: View) -> Iterator[Resource]:
    if view.settings[SlurmSettings].slurm_source:
        wanted, running = _build_for(view), view.facts[SlurmFacts].version if runs_our_slurm(view.facts) else ""
        holder = view.survey.holder_of(wanted.name)
        # A step that is running loads its plugins as it needs them, and refuses those of another version.
        yield InstalledSlurm(wanted, view.facts.address, holder, partial(_admit, running), in_use_by=all_jobs())


def obstacles(survey: Survey) -> Iterator[Finding]:
    systems = {facts.system for node, facts in survey.present if node.name in survey.targets}
    for system, node in survey.once(_builders).items():
        if system in systems and node.name not in survey.targets and any(build(View(survey, node))):
            yield Finding(
                id="slurm-not-built",
                nodes=(node.name,),
                cause=f"it is the node that builds Slurm for {system}, but it is outside --limit",
                fix=f"Add {node.name} to --limit.",
            )
