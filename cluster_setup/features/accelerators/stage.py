"""Drivers, toolkits, and the job users' access to the devices."""

from collections.abc import Iterable, Iterator

from cluster_setup.core.remote import NodeError
from cluster_setup.core.resources.account import group_member
from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.resource import Blocked, Resource
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.core.survey import Survey
from cluster_setup.features.accelerators import hccl
from cluster_setup.features.accelerators.accelerator import CPU, AcceleratorContext, Stack
from cluster_setup.features.accelerators.device import RebootNeeded
from cluster_setup.features.accelerators.disruption import Rebooted, WhileIdle
from cluster_setup.features.accelerators.resources import Fetched
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings
from cluster_setup.features.accelerators.survey import DEVICE_SH


def _packages(context: NodeContext) -> Iterator[str]:
    accelerator = context.facts[Stack].accelerator
    yield from accelerator.packages(AcceleratorContext.of(context))
    if accelerator.installs_driver(AcceleratorContext.of(context)):
        yield from context.distro.packages["driver-build"]
        if not context.facts.container:
            yield context.distro.kernel_headers.format(context.facts.kernel)


def _install(context: NodeContext) -> Iterator[Resource]:
    site, stack = AcceleratorContext.of(context), context.facts[Stack]
    yield from context.facts[Stack].accelerator.prepare(site)
    for part, file in site.files.items():
        if site.lacks(part):
            download = site.download(part)
            origin = context.survey.holder_of(download.name)
            yield Fetched(file.name, download, context.facts.address, origin, context.facts[Stack].accelerator.home)
    yield from (WhileIdle(resource, stack.holders) for resource in context.facts[Stack].accelerator.install(site))


def _reboot(context: NodeContext) -> Iterator[Resource]:
    if isinstance(trouble := context.facts[Stack].trouble, RebootNeeded):
        yield Rebooted(context.facts.boot, trouble.cause, trouble.evidence, context.survey.may_reboot)


def _enable(context: NodeContext) -> Iterator[Resource]:
    stack = context.facts[Stack]
    yield from context.facts[Stack].accelerator.services(AcceleratorContext.of(context))
    if trouble := stack.trouble:
        yield Blocked("set up the devices", trouble)
    elif stack.devices:
        groups = dict.fromkeys([*stack.accelerator.groups, *stack.files.values()])
        for user in context.cluster.job_users:
            yield from (group_member(user, group) for group in groups if group and group not in ("root", "UNKNOWN"))
        yield from hccl.addresses(context)


def _ranks(context: NodeContext) -> Iterator[Resource]:
    """What the rank wrapper sources. Its first line is also how a later run knows that devices have gone missing."""
    stack = context.facts[Stack]
    yield from hccl.table(context)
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
    yield File(DEVICE_SH, text_of(*lines, *hccl.rank_lines(context)) if devices else None, membership=True)


def _concerns(context: NodeContext) -> Iterator[NodeError]:
    accelerator, site = context.facts[Stack].accelerator, AcceleratorContext.of(context)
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


def _preflight(survey: Survey) -> Iterator[Finding]:
    contexts = [NodeContext(survey, node) for node, _ in survey.present if node.name in survey.targets]
    for context in contexts:
        if (trouble := context.facts[Stack].trouble) and not (
            isinstance(trouble, RebootNeeded)
            or context.facts[Stack].accelerator.mends(AcceleratorContext.of(context), trouble)
        ):
            yield trouble.finding(context.node.name)
        yield from (each.finding(context.node.name) for each in _concerns(context))
    expecting = [
        context.node.name
        for context in contexts
        if context.node.settings[AcceleratorNodeSettings].expects_devices and context.computes
    ]
    if expecting and all(facts[Stack].accelerator is CPU for facts in survey.facts.values()):
        yield Finding(
            id="accelerator-missing",
            nodes=tuple(expecting),
            cause="the inventory has software for accelerators, but no node shows a sign of any",
            fix="Set `accelerator` to the kind that the nodes have, or to cpu.",
        )
    yield from hccl.preflight_findings(survey)


STAGE = Stage(
    "accelerator", (_install, _reboot, _enable, _ranks), _packages, _preflight, resurvey=True, refusals=("device-busy",)
)
