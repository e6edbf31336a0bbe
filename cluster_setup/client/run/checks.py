"""The checks of a request that need no node."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from cluster_setup.client.description import Description
from cluster_setup.client.run.request import Request
from cluster_setup.client.slurm.times import TIME
from cluster_setup.core.errors import UsageError
from cluster_setup.core.names import suggestion


def check_form(request: Request) -> None:
    """Raise UsageError with all that is wrong with the request on any cluster."""
    _refuse([*_malformed_values(request), *_contradictions(request)])


def check(request: Request, cluster: Description) -> None:
    """Raise UsageError with all that is wrong with the request on this cluster."""
    _refuse(
        [
            *_unknown_names(request, cluster),
            *_malformed_values(request),
            *_contradictions(request),
            *_conflicts(request, cluster),
            *_container_conflicts(request, cluster),
        ]
    )


def check_user(user: str, cluster: Description) -> None:
    """Raise UsageError if the user is not one of the cluster's."""
    _refuse(_unknown("--user", [user], "users", cluster.users))


def _refuse(problems: Iterable[str]) -> None:
    if message := "\n".join(problems):
        raise UsageError(message)


def _unknown_names(request: Request, cluster: Description) -> Iterator[str]:
    computing = cluster.computing
    if request.env and not request.env.startswith("/"):
        for problem in _unknown("--env", [request.env], "conda_envs", cluster.envs):
            yield problem if problem.endswith("?") else f"{problem}. Give one of your own by its full path"
    yield from _unknown("--hosts", request.hosts, "the compute nodes", computing)
    for name in (entry.rpartition(":")[0].strip() for entry in request.devices):
        if name and name.lower() not in map(str.lower, computing):
            yield f"--devices: {name} is not in the compute nodes{suggestion(name, computing)}"
    if (request.nodes or 0) > len(request.hosts or computing):
        among = "--hosts names" if request.hosts else "the inventory's compute nodes are"
        yield f"--nodes: {request.nodes} are asked for, but {among} {len(request.hosts or computing)}"


def _unknown(option: str, given: Sequence[str], where: str, known: Collection[str]) -> Iterator[str]:
    choices = f": {', '.join(list(known)[:8])}" if known else ", which is empty"
    for name in (name for name in given if name not in known):
        yield f"{option}: {name} is not in {where}{suggestion(name, known) or choices}"


def _malformed_values(request: Request) -> Iterator[str]:
    forms = (
        (
            "--name",
            [request.name],
            r"(?!\d+$)\w[\w.+-]{0,63}",
            "up to 64 letters, digits and . _ + -, and no bare number",
        ),
        ("--memory", [request.memory], r"(?ai)[1-9]\d*[mgt]", "a size for each node, such as 32g"),
        ("--set", request.variables, r"(?sa)[A-Za-z_]\w*=.*", "NAME=VALUE"),
        ("--devices", request.devices, r"(?a)([^:]+:)? *\d+( *, *\d+)* *", "numbers, such as 0,1 or n2:0,1"),
        ("--dir", [request.directory], r"(?s)/.*", "an absolute path on the nodes"),
        ("--partition", [request.partition], r"(?a)[\w.-]+", "one partition's name"),
        ("--time", [request.time], TIME, "minutes, or as 12:00:00 or 2-00"),
        (
            "--signal",
            [request.signal],
            r"(?ai)(SIG)?(USR[12]|TERM|INT|HUP)(@[1-9]\d*)?",
            "USR1, USR2, TERM, INT or HUP, perhaps with the seconds to save in, as in USR1@300",
        ),
        ("--gres", [request.gres], r"(?a)\w[\w:.,-]*", "a resource for each node, such as gpu:2"),
        ("--bind", request.binds, r"/[^:,]*(:/[^:,]*(:r[ow])?)?", "/FROM, /FROM:/TO or /FROM:/TO:ro"),
        ("--shm-size", [request.shm_size], r"(?ai)\d+[bkmg]?", "a size, such as 16g"),
        ("--container", [request.container], r"(?s)[^-].*", "an image"),
        ("--launcher-args", request.launcher_args, r".*", "no line break"),
    )
    for option, values, pattern, expected in forms:
        for value in (value for value in values if value is not None and not re.fullmatch(pattern, value)):
            yield f"{option}: expected {expected}, not {value!r}"
    for entry in request.devices:
        if len(ids := re.findall(r"\d+", entry.rpartition(":")[2])) != len(set(map(int, ids))):
            yield f"--devices: {entry} has a device twice"


def _given(**options: object) -> list[str]:
    """Return the flags of the options that have a value."""
    return [f"--{name.replace('_', '-')}" for name, value in options.items() if value]


def _contradictions(request: Request) -> Iterator[str]:
    if not (request.command or request.interactive):
        yield "Give the program to run, as in `run -- python train.py`, or else --interactive"
    if request.interactive:
        others = _given(
            detach=request.detach, print=request.print_only, launcher=request.launcher, log=request.log, tag=request.tag
        )
        yield from (f"--interactive gives you a shell, so leave out {option}" for option in others)
    watching = _given(retries=request.retries, hang_after=request.hang_after, signal=request.signal)
    for unwatched in _given(interactive=request.interactive, print=request.print_only):
        yield from (f"With {unwatched} nothing watches the job, so leave out {option}" for option in watching)
    if request.print_only and request.send:
        yield "--print sends nothing, so leave out --send"
    if request.directory and request.send:
        yield "--dir and --send each choose the working directory, so give one"
    if request.log and (request.detach or request.print_only):
        yield "With --detach or --print no output comes to this machine, so leave out --log"


def _conflicts(request: Request, cluster: Description) -> Iterator[str]:
    launcher, runtime = request.launcher_for(cluster), request.runtime_for(cluster)
    if not request.queues(cluster):
        slurm_options = _given(
            partition=request.partition,
            time=request.time,
            gres=request.gres,
            cpus_per_rank=request.cpus_per_rank,
            memory=request.memory,
            name=request.name,
        )
        yield from (f"{option} is for Slurm, and this job starts through {launcher.name}" for option in slurm_options)
    elif not cluster.slurm:
        given = _given(
            detach=request.detach, interactive=request.interactive, retries=request.retries, signal=request.signal
        )
        subject = "".join(given[:1]) or launcher.name
        yield f"{subject} needs Slurm, which the inventory leaves out"
    elif request.devices:
        yield "--devices: Slurm chooses them; say how many with --per-node"
    elif runtime == "docker":
        outside = "" if cluster.slurm_only else "--launcher mpirun, or "
        yield f"Docker's containers would escape Slurm. Use {outside}Apptainer or Podman"
    if request.detach and not request.queues(cluster):
        yield "--detach needs Slurm, which this job does not go through"
    for name in (entry.partition("=")[0] for entry in request.variables):
        if name in cluster.device_variables:
            yield f"--set: choose devices with --devices, --per-node or --cpu, and {name} follows"


def _container_conflicts(request: Request, cluster: Description) -> Iterator[str]:
    launcher, runtime = request.launcher_for(cluster), request.runtime_for(cluster)
    is_listed = request.container in cluster.images
    if runtime in ("docker", "podman"):
        unseen = _given(hang_after=request.hang_after, signal=request.signal)
        yield from (
            f"{option}: the watcher cannot reach into {runtime}'s containers; use Apptainer" for option in unseen
        )
    if not runtime:
        container_options = _given(
            runtime=request.runtime,
            bind=request.binds,
            shm_size=request.shm_size,
            container_args=request.container_args,
        )
        yield from (f"{option} needs --container" for option in container_options)
    elif is_listed and runtime != cluster.container_runtime:
        yield f"--runtime: the image {request.container} is kept for {cluster.container_runtime}"
    elif launcher.name == "horovodrun" and runtime in ("docker", "podman"):
        yield f"MPI does not reach into {runtime}'s containers, so horovodrun needs Apptainer"
    elif is_listed and runtime == "podman" and request.user == "root" and len(cluster.users) > 1:
        yield "--user: Podman has the inventory's images for the listed users, and not for root"
    elif request.shm_size and runtime not in ("docker", "podman"):
        yield f"--shm-size: {runtime} has all of the node's shared memory, so leave it out"
