"""Drivers, toolkits, and the job users' access to the devices."""

from collections.abc import Iterable, Iterator

from cluster_setup.core.remote import NodeError
from cluster_setup.core.resources.account import group_member
from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.resource import Blocked, Resource
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import Stage, View
from cluster_setup.core.survey import Survey
from cluster_setup.features.accelerators import hccl
from cluster_setup.features.accelerators.accelerator import CPU, Site, Stack
from cluster_setup.features.accelerators.device import RebootNeeded
from cluster_setup.features.accelerators.disruption import Rebooted, WhileIdle
from cluster_setup.features.accelerators.resources import Fetched
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings
from cluster_setup.features.accelerators.survey import DEVICE_SH


def _packages(view: View) -> Iterator[str]:
    accelerator = view.facts[Stack].accelerator
    yield from accelerator.packages(Site.of(view))
    if accelerator.installs_driver(Site.of(view)):
        yield from view.distro.packages["driver-build"]
        if not view.facts.container:
            yield view.distro.kernel_headers.format(view.facts.kernel)


def _install(view: View) -> Iterator[Resource]:
    site, stack = Site.of(view), view.facts[Stack]
    yield from view.facts[Stack].accelerator.prepare(site)
    for part, file in site.files.items():
        if site.lacks(part):
            download = site.download(part)
            origin = view.survey.holder_of(download.name)
            yield Fetched(file.name, download, view.facts.address, origin, view.facts[Stack].accelerator.home)
    yield from (WhileIdle(resource, stack.holders) for resource in view.facts[Stack].accelerator.install(site))


def _reboot(view: View) -> Iterator[Resource]:
    if isinstance(trouble := view.facts[Stack].trouble, RebootNeeded):
        yield Rebooted(view.facts.boot, trouble.cause, trouble.evidence, view.survey.may_reboot)


def _enable(view: View) -> Iterator[Resource]:
    stack = view.facts[Stack]
    yield from view.facts[Stack].accelerator.services(Site.of(view))
    if trouble := stack.trouble:
        yield Blocked("set up the devices", trouble)
    elif stack.devices:
        groups = dict.fromkeys([*stack.accelerator.groups, *stack.files.values()])
        for user in view.cluster.job_users:
            yield from (group_member(user, group) for group in groups if group and group not in ("root", "UNKNOWN"))
        yield from hccl.addresses(view)


def _ranks(view: View) -> Iterator[Resource]:
    """What the rank wrapper sources. Its first line is also how a later run knows that devices have gone missing."""
    stack = view.facts[Stack]
    yield from hccl.table(view)
    if stack.trouble:
        return
    kind, devices = stack.accelerator, stack.devices
    renumbers = sh("yes") if kind.renumbers_when_confined else sh("")
    arrays: dict[str, Iterable[str]] = {
        "files": [device.file for device in devices],
        "sysfs": [device.sysfs for device in devices],
        "all_files": stack.files,
        "driver": kind.container_mounts,
    }
    lines = (
        sh("accelerator={name} devices={count}", name=kind.name, count=len(devices)),
        sh("visible={name} renumbers={yes}", name=kind.visible_variable, yes=renumbers),
        *(sh("{name}=({items})", name=name, items=items) for name, items in arrays.items()),
    )
    yield File(DEVICE_SH, text_of(*lines, *hccl.rank_lines(view)) if devices else None, membership=True)


def _concerns(view: View) -> Iterator[NodeError]:
    accelerator, site = view.facts[Stack].accelerator, Site.of(view)
    yield from accelerator.concerns(site)
    if unfit := [file.name for file in site.offered if file.kind.part not in site.files]:
        cause, fix = f"it is {site.architecture}, but an installer is not", "Add the same part for that architecture."
        yield NodeError(cause, "\n".join(unfit), fix, id="installer-architecture")
    elif site.stack.devices and accelerator.needs_toolkit and not site.version("toolkit"):
        cause = f"it has {accelerator.title}s, but no toolkit for them"
        yield NodeError(
            cause,
            fix=f"Add one for {site.architecture} to `accelerator_files`.",
            id="toolkit-missing",
            severity="warning",
        )


def _remarks(survey: Survey) -> Iterator[Finding]:
    views = [View(survey, node) for node, _ in survey.present if node.name in survey.targets]
    for view in views:
        if (trouble := view.facts[Stack].trouble) and not (
            isinstance(trouble, RebootNeeded) or view.facts[Stack].accelerator.mends(Site.of(view), trouble)
        ):
            yield trouble.finding(view.node.name)
        yield from (each.finding(view.node.name) for each in _concerns(view))
    expecting = [
        view.node.name
        for view in views
        if view.node.settings[AcceleratorNodeSettings].expects_devices and view.computes
    ]
    if expecting and all(facts[Stack].accelerator is CPU for facts in survey.facts.values()):
        yield Finding(
            id="accelerator-missing",
            nodes=tuple(expecting),
            cause="the inventory has software for accelerators, but no node shows a sign of any",
            fix="Set `accelerator` to the kind that the nodes have, or to cpu.",
        )
    yield from hccl.remarks(survey)


STAGE = Stage(
    "accelerator", (_install, _reboot, _enable, _ranks), _packages, _remarks, resurvey=True, refusals=("device-busy",)
)
