"""Each environment's packages, wheels and sources, and conda's installer, added to the bundle."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from cluster_setup.core.bundle.context import BundleContext
from cluster_setup.core.bundle.machine import Machine
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.resources.downloads import member_for
from cluster_setup.core.results import Finding
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings
from cluster_setup.features.conda.bundle import conda_packages, sources
from cluster_setup.features.conda.bundle.pip_packages import Wheelhouse
from cluster_setup.features.conda.bundle.python import Python
from cluster_setup.features.conda.bundle.tools import ToolError, Tools
from cluster_setup.features.conda.channels import download_url, file_name
from cluster_setup.features.conda.cuda import (
    Cuda,
    Driver,
    System,
    cpu_build_advice,
    cpu_build_warning,
    cpu_builds,
    cuda_for,
    wants_gpu_builds,
)
from cluster_setup.features.conda.environment import CondaEnv
from cluster_setup.features.conda.hooks import TOOL_ENVIRONMENTS
from cluster_setup.features.conda.lock_file import Pins, read_lock_file
from cluster_setup.features.conda.request import EnvRequest
from cluster_setup.features.conda.settings import CondaSettings, environments_of
from cluster_setup.features.conda.stage import installer_for
from cluster_setup.features.conda.steps import Step


def collect(context: BundleContext) -> None:
    settings = context.cluster.settings[CondaSettings]
    lock = read_lock_file(settings.lock_file)
    _installers(context)
    by_platform: dict[str, dict[str, Machine]] = defaultdict(dict)
    for node, machine in context.machines.items():
        by_platform[machine.platform][node] = machine
    for name, env in _environments(context):
        for platform, machines in by_platform.items():
            if not any(map(env.is_on, machines)):
                continue
            request = EnvRequest.of(name, env, settings, platform, lock)
            if request.member(platform) in context.packer.members and not request.pins:
                continue
            context.announce(f"the environment {name}, for {platform}")
            with TemporaryDirectory(dir=context.web.cache, prefix=".") as scratch:
                try:
                    tools = Tools(context.web, Path(scratch))
                    conda = _conda_pins(context, tools, name, request, machines)
                    gaps = _add(context, tools, env, request, conda, next(iter(machines.values())))
                except ToolError as error:
                    raise ClusterSetupError(f"conda_envs.{name}, for {platform}: {error}") from None
            for cause, evidence in gaps:
                context.warn(_incomplete(tuple(machines), f"conda_envs.{name}: {cause}", evidence))


def _incomplete(nodes: tuple[str, ...], cause: str, evidence: str) -> Finding:
    fix = "List the dependencies in that step's `pip`. If the list is complete already, nothing need be done."
    return Finding(id="bundle-incomplete", severity="warning", nodes=nodes, cause=cause, evidence=evidence, fix=fix)


def _installers(context: BundleContext) -> None:
    if context.cluster.settings[CondaSettings].has_existing:
        return
    for node, machine in context.machines.items():
        source, checksum = installer_for(context.cluster.by_name[node], machine.architecture, machine.glibc)
        if "://" in source and member_for(source) not in context.packer.members:
            context.announce(f"conda's installer, for {machine.platform}")
            context.packer.add(member_for(source), context.web.fetch(source, checksum))


def _environments(context: BundleContext) -> Iterator[tuple[str, CondaEnv]]:
    """Yield the environments to bundle. A tool's environment is left out only if every node has the tool."""
    machines = context.machines.values()
    present = {tool.name for tool in TOOL_ENVIRONMENTS.gather(context.cluster) if all(map(tool.is_present, machines))}
    for name, env in environments_of(context.cluster).items():
        if not env.existing and name not in present:
            yield name, env


def _cuda(context: BundleContext, platform: str) -> Cuda | None:
    def system(node: str, machine: Machine) -> System:
        named = context.cluster.by_name[node].settings[AcceleratorNodeSettings].nvidia_packages
        gets_driver = not set(named).isdisjoint(machine.packages)  # An older survey file has no `nvidia_driver`.
        has_gpus = machine.cuda or machine.nvidia_driver is not None or gets_driver
        return System(machine.platform, Driver(machine.nvidia_driver or "", machine.cuda) if has_gpus else None)

    return cuda_for(context.cluster, {node: system(node, each) for node, each in context.machines.items()}, platform)


def _conda_pins(
    context: BundleContext, tools: Tools, name: str, request: EnvRequest, machines: Mapping[str, Machine]
) -> tuple[str, ...]:
    """Return the lock file's conda packages, or else solve for them. A CPU build is not bundled for GPUs unnoticed."""
    alike, mirror = list(machines.values()), context.cluster.settings[CondaSettings].conda_mirror
    cuda = _cuda(context, alike[0].platform)
    locked = request.pins
    pins = locked.conda if locked else conda_packages.solve(tools, request, mirror, alike, cuda.version if cuda else "")
    if (
        cuda
        and wants_gpu_builds(environments_of(context.cluster)[name])
        and (builds := cpu_builds(map(file_name, pins)))
    ):
        if not locked:
            raise ToolError(f"conda chose the CPU build {builds[0]} for nodes with GPUs. {cpu_build_advice(cuda)}")
        context.warn(cpu_build_warning(name, builds, cuda, machines))
    return pins


def _add(
    context: BundleContext, tools: Tools, env: CondaEnv, request: EnvRequest, conda: tuple[str, ...], machine: Machine
) -> list[tuple[str, str]]:
    """Add one environment for one platform to the bundle. Return what may be missing, as causes with evidence."""
    settings, locked = context.cluster.settings[CondaSettings], request.pins
    archives = {}
    for pin in conda:
        url, _, checksum = pin.partition("#")
        source = download_url(url, request.all_channels, settings.conda_mirror)
        archives[file_name(pin)] = context.web.fetch(source, checksum)
    files = {f"conda/{name}": path for name, path in archives.items()}
    pip, commits, gaps = {}, {}, []
    if env.pip_steps:
        provided = conda_packages.distributions(tools, archives)
        wheelhouse = Wheelhouse(tools, Python.from_archives(archives, machine), settings.pip_index, provided)
        for number in env.pip_steps:
            step = env.steps[number - 1] if number else Step(pip=env.pip)
            clone = None
            if step.git and not step.git.startswith("/"):
                clone = files[f"{number}.git"] = tools.scratch / f"{number}.git"
                ref = (locked and locked.commits.get(number)) or step.ref
                commits[number] = sources.clone(tools, step.git, ref, clone)
            files[f"{number}.txt"], unknown = wheelhouse.add(step, clone, locked.pip.get(number, ()) if locked else ())
            pip[number] = wheelhouse.pins
            gaps += [(f"what step {number} depends on could not be found out here", unknown)] if unknown else []
        files |= {f"pip/{name}": path for name, path in wheelhouse.files.items()}
    pins = locked or Pins(request=request.key, conda=conda, pip=pip, commits=commits)
    context.packer.add_bytes(request.member(machine.platform), pins.model_dump_json().encode())
    context.packer.add_tar(request.member(machine.platform, pins), files)
    return gaps
