"""A container runtime, and the images that jobs run in."""

from collections import Counter
from collections.abc import Iterator

from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.resources.account import group_member
from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.resources.service import Service
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.features.conda.environment import CondaEnv
from cluster_setup.features.conda.hooks import ToolEnvironment
from cluster_setup.features.conda.settings import CondaNodeSettings, CondaSettings, environments_of
from cluster_setup.features.conda.stage import build_environments, copy_environments
from cluster_setup.features.containers import apparmor
from cluster_setup.features.containers.resources import CopiedImage, FetchedImage, LoadedImage, StoredImage, runs_sif
from cluster_setup.features.containers.settings import ContainerSettings
from cluster_setup.features.containers.survey import ContainerFacts
from cluster_setup.features.hosts.names import node_addresses

APPTAINER_ENV = "cluster-setup-apptainer"
_UNPACK_WITHOUT_FUSE = sh("[ -w /dev/fuse ] || export APPTAINER_UNSQUASH=1")


def apptainer_environment(cluster: Cluster) -> Iterator[ToolEnvironment]:
    """Yield our environment for Apptainer, if that may have to come from conda."""
    settings = cluster.settings[ContainerSettings]
    has_conda = all(node.settings[CondaNodeSettings].conda_installer for node in cluster.nodes)
    if settings.container_runtime == "apptainer" and has_conda and not settings.container_packages:
        env = CondaEnv(packages=("apptainer",))
        yield ToolEnvironment(APPTAINER_ENV, env, lambda machine: "apptainer" in machine.runtimes)


def _lacks_apptainer(facts: Facts) -> bool:
    """Return whether the node has no Apptainer, or only our wrapper around conda's."""
    return facts[ContainerFacts].runtimes.get("apptainer", "ours") == "ours"


def _from_conda(survey: Survey) -> list[str]:
    """Return the names of the environments to build: Apptainer's, if a node lacks it. Few distributions package it."""
    wanted = APPTAINER_ENV in environments_of(survey.cluster) and any(map(_lacks_apptainer, survey.facts.values()))
    return [APPTAINER_ENV] if wanted else []


def _packages(context: NodeContext) -> Iterator[str]:
    settings = context.settings[ContainerSettings]
    runtime = settings.container_runtime
    if runtime and (settings.container_packages or runs_sif(runtime)):
        yield from settings.container_packages
    elif runtime and runtime not in context.facts[ContainerFacts].runtimes:
        yield from context.distro.packages_for(runtime, context.facts.release)
    if runtime and not runs_sif(runtime) and any(image.in_registry for image in settings.container_images.values()):
        yield from context.distro.packages["skopeo"]


def _build(context: NodeContext) -> Iterator[Resource]:
    return build_environments(context, context.survey.once(_from_conda))


def _runtime(context: NodeContext) -> Iterator[Resource]:
    yield from copy_environments(context, context.survey.once(_from_conda))
    if context.survey.once(_from_conda) and _lacks_apptainer(context.facts):
        programs = f"{context.settings[CondaSettings].conda_prefix}/envs/{APPTAINER_ENV}/bin"
        text = text_of(_UNPACK_WITHOUT_FUSE, sh('PATH={bin}:$PATH exec {bin}/apptainer "$@"', bin=programs))
        yield File("/usr/local/bin/apptainer", f"#!/bin/sh\n{text}", mode=0o755)
    if context.settings[ContainerSettings].container_runtime == "docker":
        yield Service("docker")
        yield from (group_member(user, "docker") for user in context.cluster.job_users)


def _user_namespaces(context: NodeContext) -> Iterator[Resource]:
    runtime = context.settings[ContainerSettings].container_runtime or ""
    if runs_sif(runtime):
        yield from apparmor.profile(context.facts[ContainerFacts], runtime)


def _images(context: NodeContext) -> Iterator[tuple[StoredImage, Node, str | None]]:
    """Yield each image, the node that the others copy it from, and the size and time of that node's file."""
    settings = context.settings[ContainerSettings]
    for name, image in settings.container_images.items():
        stored = StoredImage(name, image, settings.container_runtime or "")
        origin, stamp = context.survey.once(_origin, stored.file, context.facts.architecture)
        yield stored, origin or context.node, stamp


def _origin(survey: Survey, file: str, architecture: str) -> tuple[Node | None, str | None]:
    """Return a node whose file is like the majority's, and its stamp; else the node that is to fetch the image.

    In a tie the bigger file wins, since the other may be cut off.
    """
    alike = [(node, facts[ContainerFacts]) for node, facts in survey.present if facts.architecture == architecture]
    stamps = {node.name: found.images[file] for node, found in alike if file in found.images}
    if not stamps:
        return next((node for node, _ in alike if node.name in survey.targets), None), None
    votes = Counter(stamps.values())
    best = max(stamps, key=lambda node: (votes[stamps[node]], int(stamps[node].split(",")[0])))
    return survey.cluster.by_name[best], stamps[best]


def _fetch(context: NodeContext) -> Iterator[Resource]:
    for stored, origin, _ in _images(context):
        if origin == context.node:
            yield FetchedImage(stored, context.network, context.facts.address, context.facts.architecture)


def _copy_and_load(context: NodeContext) -> Iterator[Resource]:
    for stored, origin, stamp in _images(context):
        if origin != context.node:
            origin_address = node_addresses(context.survey)[origin.name]
            yield CopiedImage(stored, context.facts.address, origin.name, origin_address, stamp)
        if not runs_sif(stored.runtime):
            owners = context.cluster.job_users if stored.runtime == "podman" else ()
            yield from (LoadedImage(stored, user) for user in owners or ["root"])


def _preflight(survey: Survey) -> Iterator[Finding]:
    settings = survey.settings[ContainerSettings]
    runtime = settings.container_runtime or ""
    has_source = settings.container_packages or APPTAINER_ENV in environments_of(survey.cluster)
    for node, facts in survey.present:
        found = facts[ContainerFacts]
        if runs_sif(runtime) and runtime not in found.runtimes and not has_source:
            cause = f"the node has no {runtime}"
            fix = "Name its packages in `container_packages`. With conda, we can install the runtime apptainer."
            yield Finding(id="container-runtime-missing", nodes=(node.name,), cause=cause, fix=fix)
        if runtime == "docker" and found.docker_snap and runtime not in found.runtimes and node.name in survey.targets:
            yield Finding(
                id="docker-snap",
                nodes=(node.name,),
                cause="the node's Docker is a snap, which cannot see the shares, the images or a job's files",
                evidence="/snap/bin/docker",
                fix="Set `container_runtime` to apptainer or podman, which work beside it. Or save its images and"
                " volumes, run `snap remove docker`, and provision: a second Docker would take its socket.",
            )
        if facts.interface in found.overlays:
            yield Finding(
                id="overlay-network",
                severity="warning",
                nodes=(node.name,),
                cause="the cluster network looks like a Docker Swarm overlay, over which MPI and NCCL hang or crawl",
                evidence=f"{facts.address} is on {facts.interface}",
                fix="Start the containers with `--network host`, or on a macvlan network.",
            )


_STEPS = (_build, _runtime, _user_namespaces, _fetch, _copy_and_load)
STAGE = Stage("containers", _STEPS, _packages, _preflight, resurvey=True)
