"""The system packages of all stages, in one transaction, after the repositories that they come from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.packages import Packages, Scarce
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.stage import Stage, View, key_path


def _packages(view: View, *names: str) -> Packages:
    return Packages(tuple(sorted(set(names))), view.distro.manager, view.network, view.settings.package_lock_timeout)


def _repositories(view: View) -> Iterator[Resource]:
    for name, repository in view.repositories.items():
        if repository.key:
            yield File(key_path(name), repository.key.read_text("ascii", "ignore"))
        if repository.url:
            path, lines = view.distro.manager.repository(name, repository, key_path(name))
            yield File(path, text_of(*lines))
    if adding := [each.package for each in view.repositories.values() if each.package]:
        yield _packages(view, *adding)


def _scarce(view: View) -> Scarce | None:
    if not view.distro.slurm_advice:
        return None
    purposes = ("slurm-client", "slurm-controller", "slurm-node", "munge")
    names = tuple(name for purpose in purposes for name in view.distro.packages[purpose])
    cause = f"{view.distro.title} has no Slurm of its own, and the node's other sources have none that installs"
    return Scarce(names, "slurm-unavailable", cause, f"{view.distro.slurm_advice} Or set `slurm` to False.")


def packages_for(stages: Sequence[Stage]) -> Stage:
    def install(view: View) -> Iterator[Resource]:
        if not view.network.bundle:  # Which holds what they would have supplied.
            yield from _repositories(view)
        needed = (name for stage in stages for name in stage.packages(view))
        packages = _packages(view, *view.distro.packages["base"], *needed, *view.settings.packages)
        with_slurm = view.settings.slurm and any(stage.name == "slurm" for stage in stages)
        files = view.node.settings.slurm_files if with_slurm else ()
        yield replace(packages, files=files, scarce=_scarce(view), sources_ready=view.sources_ready)

    return Stage("packages", (install,), resurvey=True)
