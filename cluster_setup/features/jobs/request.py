"""What `run` is asked for. All that can be refused without contacting a node is refused here."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cluster_setup.core.errors import UsageError
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.problems import suggestion
from cluster_setup.features.accelerators.vendors import ACCELERATORS
from cluster_setup.features.conda.settings import CondaSettings
from cluster_setup.features.containers.settings import ContainerSettings
from cluster_setup.features.jobs.launchers import LAUNCHERS, Launcher
from cluster_setup.features.slurm.settings import uses_slurm
from cluster_setup.features.users.settings import UserSettings


@dataclass(frozen=True, kw_only=True)
class Request:
    """The fields are the options of `run`."""

    command: Sequence[str]
    launcher: str | None = None
    launcher_args: Sequence[str] = ()
    env: str | None = None
    user: str | None = None
    nodes: int | None = None
    hosts: Sequence[str] = ()
    per_node: int | None = None
    devices: Sequence[str] = ()
    cpu: bool = False
    own_device: bool = False
    numa: bool = False
    directory: str | None = None
    send: Sequence[Path] = ()
    variables: Sequence[str] = ()
    expand: bool = False
    tag: bool = False
    log: Path | None = None
    partition: str | None = None
    time: str | None = None
    gres: str | None = None
    cpus_per_rank: int | None = None
    detach: bool = False
    print_only: bool = False
    container: str | None = None
    runtime: str | None = None
    binds: Sequence[str] = ()
    shm_size: str | None = None
    container_args: Sequence[str] = ()

    def launcher_for(self, cluster: Cluster) -> Launcher:
        """Return the launcher that was asked for, or else the default for this request and cluster."""
        default = "sbatch" if self.detach else "srun" if self._may_queue(cluster) else "mpirun"
        return LAUNCHERS[self.launcher or default]

    def queues(self, cluster: Cluster) -> bool:
        """Whether the job goes through Slurm."""
        return self.launcher_for(cluster).goes_through_slurm(self._may_queue(cluster))

    def runtime_for(self, cluster: Cluster) -> str | None:
        """Return the container runtime, or None for a job without a container."""
        if not self.container:
            return None
        return self.runtime or cluster.settings[ContainerSettings].container_runtime or "apptainer"

    def devices_on(self, node: str) -> tuple[int, ...]:
        """Return the devices that --devices names for the node, or else those that it names for all."""
        lists = {name.strip().lower(): ids for name, _, ids in (entry.rpartition(":") for entry in self.devices)}
        return tuple(map(int, re.findall(r"\d+", lists.get(node.lower(), lists.get("", "")))))

    def _may_queue(self, cluster: Cluster) -> bool:
        return uses_slurm(cluster) and self.runtime_for(cluster) != "docker" and not self.devices


def check(request: Request, cluster: Cluster) -> None:
    """Raise UsageError with all that is wrong with the request."""
    problems = [
        *_unknown_names(request, cluster),
        *_malformed_values(request),
        *_conflicts(request, cluster),
        *_container_conflicts(request, cluster),
    ]
    if problems:
        raise UsageError("\n".join(problems))


def check_user(request: Request, cluster: Cluster) -> None:
    """Raise UsageError if --user is unknown. This must wait until the head has said who is in `user_groups`."""
    for problem in _unknown_user(request, cluster):
        raise UsageError(problem)


def _unknown_names(request: Request, cluster: Cluster) -> Iterator[str]:
    settings = cluster.settings
    computing = [node.name for node in cluster.nodes if cluster.computes(node)]
    if request.env and not request.env.startswith("/"):
        yield from _unknown("--env", [request.env], "conda_envs", settings[CondaSettings].conda_envs)
    if not settings[UserSettings].user_groups:
        yield from _unknown_user(request, cluster)
    yield from _unknown("--hosts", request.hosts, "the compute nodes", computing)
    for name in (entry.rpartition(":")[0].strip() for entry in request.devices):
        if name and name.lower() not in map(str.lower, computing):
            yield f"--devices: {name} is not in the compute nodes{suggestion(name, computing)}"
    if (request.nodes or 0) > len(request.hosts or computing):
        among = "--hosts names" if request.hosts else "the inventory's compute nodes are"
        yield f"--nodes: {request.nodes} are asked for, but {among} {len(request.hosts or computing)}"


def _unknown_user(request: Request, cluster: Cluster) -> Iterator[str]:
    return _unknown("--user", [request.user] if request.user else [], "users", cluster.logins)


def _unknown(option: str, given: Sequence[str], where: str, known: Collection[str]) -> Iterator[str]:
    choices = f": {', '.join(list(known)[:8])}" if known else ", which is empty"
    for name in (name for name in given if name not in known):
        yield f"{option}: {name} is not in {where}{suggestion(name, known) or choices}"


def _malformed_values(request: Request) -> Iterator[str]:
    forms = (
        ("--set", request.variables, r"(?sa)[A-Za-z_]\w*=.*", "NAME=VALUE"),
        ("--devices", request.devices, r"(?a)([^:]+:)? *\d+( *, *\d+)* *", "numbers, such as 0,1 or n2:0,1"),
        ("--dir", [request.directory], r"(?s)/.*", "an absolute path on the nodes"),
        ("--partition", [request.partition], r"(?a)[\w.-]+", "one partition's name"),
        ("--time", [request.time], r"(?ai)(\d+-)?\d+(:\d+){0,2}|unlimited|infinite", "minutes, or as 12:00:00 or 2-00"),
        ("--gres", [request.gres], r"(?a)\w[\w:.,-]*", "a resource for each node, such as gpu:2"),
        ("--bind", request.binds, r"/[^:,]*(:/[^:,]*(:r[ow])?)?", "/FROM, /FROM:/TO or /FROM:/TO:ro"),
        ("--shm-size", [request.shm_size], r"(?ai)\d+[bkmg]?", "a size, such as 16g"),
        ("--container", [request.container], r"(?s)[^-].*", "an image"),
        ("--launcher-args", request.launcher_args, r".*", "no line break"),
    )
    for option, values, pattern, expected in forms:
        for value in (value for value in values if value is not None and not re.fullmatch(pattern, value)):
            yield f"{option}: expected {expected}, not {value!r}"
    for name in (entry.partition("=")[0] for entry in request.variables):
        if name in (accelerator.visible_variable for accelerator in ACCELERATORS):
            yield f"--set: choose devices with --devices, --per-node or --cpu, and {name} follows"
    for entry in request.devices:
        if len(ids := re.findall(r"\d+", entry.rpartition(":")[2])) != len(set(map(int, ids))):
            yield f"--devices: {entry} has a device twice"


def _given(**options: object) -> list[str]:
    """Return the flags of the options that have a value."""
    return [f"--{name.replace('_', '-')}" for name, value in options.items() if value]


def _conflicts(request: Request, cluster: Cluster) -> Iterator[str]:
    launcher, runtime = request.launcher_for(cluster), request.runtime_for(cluster)
    if not request.queues(cluster):
        slurm_options = _given(
            partition=request.partition, time=request.time, gres=request.gres, cpus_per_rank=request.cpus_per_rank
        )
        yield from (f"{option} is for Slurm, and this job starts through {launcher.name}" for option in slurm_options)
    elif not uses_slurm(cluster):
        yield f"{launcher.name} needs Slurm, which the inventory leaves out"
    elif request.devices:
        yield "--devices: Slurm chooses them; say how many with --per-node"
    elif runtime == "docker":
        yield "Docker's containers would escape Slurm. Use --launcher mpirun, or Apptainer or Podman"
    if request.detach and not request.queues(cluster):
        yield "--detach needs Slurm, and the launcher sbatch, srun or tensorflow"
    if request.print_only and request.send:
        yield "--print sends nothing, so leave out --send"
    if request.directory and request.send:
        yield "--dir and --send each choose the working directory, so give one"
    if request.log and (request.detach or request.print_only):
        yield "--log is for a job that is watched; a detached one has Slurm's file"


def _container_conflicts(request: Request, cluster: Cluster) -> Iterator[str]:
    launcher, runtime = request.launcher_for(cluster), request.runtime_for(cluster)
    containers, users = cluster.settings[ContainerSettings], cluster.settings[UserSettings]
    is_listed = request.container in containers.container_images
    if not runtime:
        container_options = _given(
            runtime=request.runtime,
            bind=request.binds,
            shm_size=request.shm_size,
            container_args=request.container_args,
        )
        yield from (f"{option} needs --container" for option in container_options)
    elif is_listed and runtime != containers.container_runtime:
        yield f"--runtime: the image {request.container} is kept for {containers.container_runtime}"
    elif launcher.name == "horovodrun" and runtime in ("docker", "podman"):
        yield f"MPI does not reach into {runtime}'s containers, so horovodrun needs Apptainer"
    elif is_listed and runtime == "podman" and request.user == "root" and (users.users or users.user_groups):
        yield "--user: Podman has the inventory's images for the listed users, and not for root"
    elif request.shm_size and runtime not in ("docker", "podman"):
        yield f"--shm-size: {runtime} has all of the node's shared memory"
