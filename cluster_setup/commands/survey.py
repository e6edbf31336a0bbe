"""`survey`: ask the nodes what a bundle for them must hold."""

from collections.abc import Iterator
from dataclasses import replace

from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.driver.start import open_run
from cluster_setup.core.bundle.machine import Machine
from cluster_setup.core.inventory import InventorySource
from cluster_setup.core.remote import NodeError, Remote
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.resources.packages import Packages
from cluster_setup.core.results import Report
from cluster_setup.core.stage import NodeContext
from cluster_setup.features import all_stages
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.context import accelerator_context
from cluster_setup.features.accelerators.vendors.nvidia import NEWEST_CUDA, NVIDIA
from cluster_setup.features.conda.gpu_builds import nvidia_driver
from cluster_setup.features.containers.survey import ContainerFacts
from cluster_setup.features.packages import bundle


def survey(source: InventorySource, progress: Progress) -> tuple[dict[str, Machine], Report]:
    """Return the description that a bundle needs of each node that answers, and the report."""
    with open_run(source, progress) as run, progress.stage("survey", run.report):
        run.connect_and_survey()
        run.survey = replace(run.survey, cluster=run.cluster.with_settings(bundle=None))
        machines, errors = run.fleet.each(run.nodes if run.has_head else (), lambda node: _machine(run, node))
        run.mark_failed(errors)
    return machines, run.report


def _machine(run: Run, node: Remote) -> Machine:
    context = NodeContext.of(run.survey, node.name)
    facts, manager = context.facts, context.distro.manager.program
    (answer,) = node.batch([bundle.question(manager)])
    if not answer.ok:
        cause = "the node's packages and their sources cannot be listed"
        raise NodeError(cause, answer.complaint, "Remove the cause that is shown, and ask again.", id="survey-failed")
    return Machine(
        system=facts.system,
        release=facts.release,
        architecture=facts.architecture,
        glibc=facts.glibc,
        kernel=facts.kernel,
        manager=manager,
        package_state=answer.stdout,
        packages=tuple(sorted(set(_packages(context)))),
        cuda=node.run(NEWEST_CUDA).stdout.strip() if facts[Stack].accelerator is NVIDIA else "",
        nvidia_driver=nvidia_driver(facts[Stack]),
        runtimes=tuple(name for name, path in facts[ContainerFacts].runtimes.items() if path != "ours"),
    )


def _packages(context: NodeContext) -> Iterator[str]:
    """Yield the system packages that provisioning would install on the node."""
    (stage,) = (stage for stage in all_stages() if stage.name == "packages")
    resources = [
        *(each for step in stage.steps for each in step(context)),
        *context.facts[Stack].accelerator.install(accelerator_context(context)),
    ]
    for resource in resources:
        yield from resource.names if isinstance(resource, Packages) else ()
