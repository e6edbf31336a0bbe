"""The system packages of all stages, in one transaction."""

from collections.abc import Iterator, Sequence

from cluster_setup.resources.packages import Packages
from cluster_setup.resources.resource import Resource
from cluster_setup.stages.stage import Stage, View


def packages_for(stages: Sequence[Stage]) -> Stage:
    def install(view: View) -> Iterator[Resource]:
        purposes = ("base", *(purpose for stage in stages for purpose in stage.packages(view)))
        names = {name for purpose in purposes for name in view.distro.packages[purpose]} | set(view.settings.packages)
        yield Packages(tuple(sorted(names)), view.distro.manager, view.network, view.settings.package_lock_timeout)

    return Stage("packages", (install,), resurvey=True)
