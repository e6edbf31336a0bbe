"""The system packages of all stages, in one transaction, after the repositories that they come from."""

from collections.abc import Iterator
from dataclasses import replace

from cluster_setup.core.feature import stages_of
from cluster_setup.core.remote import NodeError
from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.packages import Packages, ThirdPartyPackages
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.features.network.stage import trust
from cluster_setup.features.packages.hooks import PREPARATIONS, THIRD_PARTY
from cluster_setup.features.packages.settings import PackageNodeSettings, PackageSettings
from cluster_setup.features.packages.sources import key_path, package_files, repositories_of, sources_ready


def _packages(context: NodeContext, *names: str) -> Packages:
    return Packages(
        tuple(sorted(set(names))),
        context.distro.manager,
        context.network,
        context.settings[PackageSettings].package_lock_timeout,
    )


def _repositories(context: NodeContext) -> Iterator[Resource]:
    repositories = repositories_of(context.cluster, context.node)
    for name, repository in repositories.items():
        if repository.key:
            yield File(key_path(name), repository.key.read_text("ascii", "ignore"))
        if repository.url:
            path, lines = context.distro.manager.repository(name, repository, key_path(name))
            yield File(path, text_of(*lines))
    if release_packages := [repository.package for repository in repositories.values() if repository.package]:
        yield _packages(context, *release_packages)


def _kernel_headers(context: NodeContext) -> ThirdPartyPackages:
    """Return what to say if a driver needs the running kernel's headers. Distributions drop those of old kernels."""
    name = context.distro.kernel_headers.format(context.facts.kernel)
    cause = f"{name}, the running kernel's headers, cannot be installed from the node's package sources"
    fix = (
        "If the sources were reached, they no longer have this kernel. Upgrade the kernel and reboot, "
        "or name an archive that has the package in `repositories`."
    )
    return ThirdPartyPackages((name,), NodeError(cause, fix=fix, id="no-package-source"))


def _install(context: NodeContext) -> Iterator[Resource]:
    if not context.network.bundle:  # A bundle holds what the repositories would have supplied.
        yield from _repositories(context)
    yield from PREPARATIONS.gather(context)
    skipped = context.survey.skipped
    stages = (stage for stage in stages_of(context.cluster.features) if stage.name not in skipped)
    needed = (name for stage in stages for name in stage.packages(context))
    yield replace(
        _packages(
            context, *context.distro.packages["base"], *needed, *context.node.settings[PackageNodeSettings].packages
        ),
        files=package_files(context.cluster, context.node, skipped),
        third_party=(*THIRD_PARTY.gather(context), _kernel_headers(context)),
        sources_ready=sources_ready(context),
        address=context.facts.address if len(context.survey.targets) > 1 else None,
    )


def _new_firewall(context: NodeContext) -> Iterator[Resource]:
    """Have a firewalld that the inventory installs trust the nodes. It starts at once, after its own stage has run."""
    if "firewalld" in context.node.settings[PackageNodeSettings].packages and "firewall" not in context.survey.skipped:
        yield from trust(context)


STAGE = Stage("packages", (_install, _new_firewall), resurvey=True)
