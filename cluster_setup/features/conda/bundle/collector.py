"""Each environment's packages, wheels and sources, and conda's installer, added to the bundle."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from cluster_setup.core.bundle.machine import Machine
from cluster_setup.core.bundle.order import BundleContext
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.resources.downloads import member_for
from cluster_setup.core.results import Finding
from cluster_setup.features.conda.bundle import conda_packages, sources
from cluster_setup.features.conda.bundle.pip_packages import Wheelhouse
from cluster_setup.features.conda.bundle.python import Python
from cluster_setup.features.conda.bundle.tools import ToolError, Tools
from cluster_setup.features.conda.channels import file_name, located
from cluster_setup.features.conda.environment import CondaEnv
from cluster_setup.features.conda.hooks import TOOL_ENVIRONMENTS
from cluster_setup.features.conda.lock_file import Pins, read_lock_file
from cluster_setup.features.conda.request import Request
from cluster_setup.features.conda.settings import CondaSettings, environments_of
from cluster_setup.features.conda.stage import installer_for
from cluster_setup.features.conda.steps import Step


def collect(order: BundleContext) -> None:
    settings = order.cluster.settings[CondaSettings]
    lock = read_lock_file(settings.lock_file)
    _installers(order)
    kinds: dict[str, dict[str, Machine]] = defaultdict(dict)
    for node, machine in order.machines.items():
        kinds[machine.platform][node] = machine
    for name, env in _environments(order):
        for platform, machines in kinds.items():
            request = Request.of(name, env, settings, platform, lock)
            if request.member(platform) in order.packer.members and not request.pins:
                continue
            order.announce(f"the environment {name}, for {platform}")
            with TemporaryDirectory(dir=order.web.cache, prefix=".") as scratch:
                try:
                    gaps = _add(order, Tools(order.web, Path(scratch)), env, request, list(machines.values()))
                except ToolError as error:
                    raise ClusterSetupError(f"conda_envs.{name}, for {platform}: {error}") from None
            for cause, evidence in gaps:
                order.warn(_incomplete(tuple(machines), f"conda_envs.{name}: {cause}", evidence))


def _incomplete(nodes: tuple[str, ...], cause: str, evidence: str) -> Finding:
    fix = "List what it needs in that step's `pip`. If the list is whole already, nothing need be done."
    return Finding(id="bundle-incomplete", severity="warning", nodes=nodes, cause=cause, evidence=evidence, fix=fix)


def _installers(order: BundleContext) -> None:
    if any(env.existing for env in order.cluster.settings[CondaSettings].conda_envs.values()):
        return
    for node, machine in order.machines.items():
        source, checksum = installer_for(order.cluster.by_name[node], machine.architecture, machine.glibc)
        if "://" in source and member_for(source) not in order.packer.members:
            order.announce(f"conda's installer, for {machine.platform}")
            order.packer.add(member_for(source), order.web.fetch(source, checksum))


def _environments(order: BundleContext) -> Iterator[tuple[str, CondaEnv]]:
    """If one node lacks a tool, all get the environment for it."""
    machines = order.machines.values()
    present = {each.name for each in TOOL_ENVIRONMENTS.gather(order.cluster) if all(map(each.is_present, machines))}
    for name, env in environments_of(order.cluster).items():
        if not env.existing and name not in present:
            yield name, env


def _add(
    order: BundleContext, tools: Tools, env: CondaEnv, request: Request, alike: Sequence[Machine]
) -> list[tuple[str, str]]:
    """Return what may be missing, as causes with their evidence."""
    settings, machine, locked = order.cluster.settings[CondaSettings], alike[0], request.pins
    conda = locked.conda if locked else conda_packages.solve(tools, request, settings.conda_mirror, alike)
    archives = {}
    for pin in conda:
        url, _, checksum = pin.partition("#")
        archives[file_name(pin)] = order.web.fetch(located(url, request.all_channels, settings.conda_mirror), checksum)
    files = {f"conda/{name}": path for name, path in archives.items()}
    pip, commits, gaps = {}, {}, []
    if env.pip_steps:
        provided = conda_packages.distributions(tools, archives)
        house = Wheelhouse(tools, Python.among(archives, machine), settings.pip_index, provided)
        for number in env.pip_steps:
            step = env.steps[number - 1] if number else Step(pip=env.pip)
            clone = None
            if step.git and not step.git.startswith("/"):
                clone = files[f"{number}.git"] = tools.scratch / f"{number}.git"
                ref = (locked and locked.commits.get(number)) or step.ref
                commits[number] = sources.clone(tools, step.git, ref, clone)
            files[f"{number}.txt"], unknown = house.add(step, clone, locked.pip.get(number, ()) if locked else ())
            pip[number] = house.pins
            gaps += [(f"what step {number} depends on could not be found out here", unknown)] if unknown else []
        files |= {f"pip/{name}": path for name, path in house.files.items()}
    pins = locked or Pins(request=request.key, conda=conda, pip=pip, commits=commits)
    order.packer.add_bytes(request.member(machine.platform), pins.model_dump_json().encode())
    order.packer.add_tar(request.member(machine.platform, pins), files)
    return gaps
