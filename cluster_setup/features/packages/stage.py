"""The system packages of all stages, in one transaction, after the repositories that they come from."""

from collections.abc import Iterator
from dataclasses import replace

from cluster_setup.core.feature import stages_of
from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.packages import Packages
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.stage import Stage, View
from cluster_setup.features.packages.hooks import THIRD_PARTY
from cluster_setup.features.packages.settings import PackageSettings
from cluster_setup.features.packages.sources import key_path, package_files, repositories_of, sources_ready


def _packages(view: View, *names: str) -> Packages:
    return Packages(
        tuple(sorted(set(names))),
        view.distro.manager,
        view.network,
        view.settings[PackageSettings].package_lock_timeout,
    )


def _repositories(view: View) -> Iterator[Resource]:
    repositories = repositories_of(view.cluster, view.node)
    for name, repository in repositories.items():
        if repository.key:
            yield File(key_path(name), repository.key.read_text("ascii", "ignore"))
        if repository.url:
            path, lines = view.distro.manager.repository(name, repository, key_path(name))
            yield File(path, text_of(*lines))
    if adding := [each.package for each in repositories.values() if each.package]:
        yield _packages(view, *adding)


def _install(view: View) -> Iterator[Resource]:
    if not view.network.bundle:  # Which holds what they would have supplied.
        yield from _repositories(view)
    skipped = view.survey.skipped
    stages = (stage for stage in stages_of(view.cluster.features) if stage.name not in skipped)
    needed = (name for stage in stages for name in stage.packages(view))
    yield replace(
        _packages(view, *view.distro.packages["base"], *needed, *view.settings[PackageSettings].packages),
        files=package_files(view.cluster, view.node, skipped),
        scarce=next(THIRD_PARTY.gather(view), None),
        sources_ready=sources_ready(view),
    )


STAGE = Stage("packages", (_install,), resurvey=True)
