"""Conda and its environments, the same on every node."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.resources.downloads import NETWORK_FIX, Download
from cluster_setup.core.resources.file import File, text_of
from cluster_setup.core.resources.resource import Deferred, Resource
from cluster_setup.core.resources.variables import RESTORE, imported
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.conda import user_config
from cluster_setup.features.conda.access import Readable
from cluster_setup.features.conda.cuda import wants_gpu_builds
from cluster_setup.features.conda.gpu_builds import lasting_cpu_builds, override, refuse_cpu_builds, surveyed_cuda
from cluster_setup.features.conda.installation import Conda
from cluster_setup.features.conda.lock_file import LockFile, read_lock_file
from cluster_setup.features.conda.recipe import Recipe, system_packages
from cluster_setup.features.conda.request import EnvRequest
from cluster_setup.features.conda.resources import BuiltEnv, CopiedEnv, environment_work_script
from cluster_setup.features.conda.settings import (
    PINNED_MINICONDA,
    CondaNodeSettings,
    CondaSettings,
    environments_of,
    has_own_conda,
)
from cluster_setup.features.conda.state import BASE, EnvLocation
from cluster_setup.features.conda.survey import CondaFacts
from cluster_setup.features.conda.variables import bash_lines
from cluster_setup.features.hosts.names import node_addresses
from cluster_setup.features.mpi.survey import Mpi
from cluster_setup.features.users.settings import UserSettings

_MINICONDA = "https://repo.anaconda.com/miniconda/Miniconda3-py312_{}-Linux-{}.sh"
_CURRENT, _FOR_OLD_GLIBC = "25.1.1-2", "24.11.1-0"
_MINICONDA_SHA256 = {
    (_CURRENT, "x86_64"): "4766d85b5f7d235ce250e998ebb5a8a8210cbd4f2b0fea4d2177b3ed9ea87884",
    (_CURRENT, "aarch64"): "6d05b9f9b7f327b90797a4cf56d68c81578bab2f63257a3e7a8b72cb0f0e4b5d",
    (_FOR_OLD_GLIBC, "x86_64"): "636b209b00b6673471f846581829d4b96b9c3378679925a59a584257c3fef5a3",
    (_FOR_OLD_GLIBC, "aarch64"): "9180a2f1fab799fd76e9ef914643269dcf5bad9d455623b905b87f5d39ae140f",
}


def installer_for(node: Node, architecture: str, glibc: tuple[int, ...]) -> tuple[str, str | None]:
    """Return the URL or controller path of the node's conda installer, and its checksum."""
    settings = node.settings[CondaNodeSettings]
    if settings.conda_installer != PINNED_MINICONDA:
        return settings.conda_installer or "", settings.conda_installer_sha256
    pinned = _CURRENT if glibc >= (2, 28) else _FOR_OLD_GLIBC, architecture
    return _MINICONDA.format(*pinned), _MINICONDA_SHA256.get(pinned)


def _installer(context: NodeContext) -> Download:
    source, checksum = installer_for(context.node, context.facts.architecture, context.facts.glibc)
    return Download(source, checksum, context.network, suffix=".sh")  # Under another name it refuses to run.


def _install(context: NodeContext) -> Iterator[Resource]:
    if not has_own_conda(context):
        return
    survey, settings, installer = context.survey, context.settings[CondaSettings], _installer(context)
    conda = Conda(settings.conda_prefix, installer, context.facts.address, holds_existing=settings.has_existing)
    if context.facts[CondaFacts].has_conda or settings.has_existing:
        yield conda
    elif origin := survey.node_with_download(installer.name):
        yield replace(conda, origin=origin)
    else:
        # The first node that needs it fetches it for all, so only that one must reach the site.
        needing = (
            node for node, facts in survey.present if node.name in survey.targets and not facts[CondaFacts].has_conda
        )
        first = next(
            (node for node in needing if _installer(NodeContext(survey, node)).source == installer.source), None
        )
        fix = f"{NETWORK_FIX} Or set `conda_installer` to a file on the controller, or to None."
        yield replace(conda, reachable=context.reachable([installer.source] if first == context.node else [], fix))


def access_check(cluster: Cluster) -> Readable | None:
    """Return the check that job users can read conda, if it is in a home or holds an `existing` environment.

    Otherwise the prefix is ours and in a public place, and `verify` says how to open what was closed.
    """
    settings = cluster.settings[CondaSettings]
    prefix = settings.conda_prefix
    not_ours = prefix.startswith(("/root/", "/home/")) or settings.has_existing
    if not (not_ours and cluster.job_users and environments_of(cluster)):
        return None
    paths = [EnvLocation(prefix, name).path for name in environments_of(cluster)]
    return Readable(prefix, paths, {name: user.groups for name, user in cluster.settings[UserSettings].users.items()})


def _access(context: NodeContext) -> Iterator[Resource]:
    if has_own_conda(context) and (resource := access_check(context.cluster)):
        yield resource


def _lock_file(survey: Survey) -> LockFile:
    return read_lock_file(survey.settings[CondaSettings].lock_file)


def requests(context: NodeContext, names: Iterable[str] | None = None) -> Iterator[tuple[EnvLocation, EnvRequest]]:
    """Yield the location and request of each environment that is ours to build: of `names`, or the inventory's."""
    settings = context.settings[CondaSettings]
    for name in (settings.conda_envs if names is None else names) if has_own_conda(context) else ():
        env = environments_of(context.cluster)[name]
        if not env.existing and env.is_on(context.node.name):
            request = EnvRequest.of(name, env, settings, context.facts.platform, context.survey.once(_lock_file))
            yield EnvLocation(settings.conda_prefix, name), request


def holders(survey: Survey, name: str) -> list[tuple[Node, Facts]]:
    """Return the nodes that have answered and are to have the environment, the head first."""
    env = environments_of(survey.cluster)[name]
    return [(node, facts) for node, facts in survey.present if env.is_on(node.name)]


def requests_by_platform(survey: Survey, names: Iterable[str]) -> Iterator[tuple[NodeContext, EnvLocation, EnvRequest]]:
    """Like `requests`, but yield each environment once for each platform, with a node that is to have it there."""
    for name in names:
        for node in {facts.platform: node for node, facts in reversed(holders(survey, name))}.values():
            context = NodeContext(survey, node)
            yield from ((context, place, request) for place, request in requests(context, [name]))


def origin_of(context: NodeContext, name: str, request: EnvRequest) -> tuple[Node, str | None]:
    """Return the node whose environment the others copy, and its fingerprint if it has been built."""
    origin, contents = context.survey.once(_origin, name, request, context.facts.platform)
    return origin or context.node, contents


def _origin(survey: Survey, name: str, request: EnvRequest, platform: str) -> tuple[Node | None, str | None]:
    """Choose an up-to-date node of the majority, so a new or damaged node gets what the rest have; else a builder."""
    alike = [
        (node, facts[CondaFacts].envs[name]) for node, facts in holders(survey, name) if facts.platform == platform
    ]
    current = [(node, env.contents) for node, env in alike if request.is_met(env)]
    if current:
        votes = Counter(contents for _, contents in current)
        return max(current, key=lambda holder: votes[holder[1]])
    if survey.cluster.share_of(survey.settings[CondaSettings].conda_prefix):
        return survey.cluster.head, None
    # A build may need the toolkit and the devices, which a head often lacks.
    builders = (node for node, _ in alike if node.name in survey.targets)
    return max(builders, key=lambda node: bool(survey.facts[node.name][Stack].devices), default=None), None


def _recipe(context: NodeContext, place: EnvLocation) -> Recipe:
    return Recipe(
        environments_of(context.cluster)[place.name],
        place.prefix,
        place.path,
        context.network,
        context.facts.address,
        context.facts.architecture,
        [sh("PATH=$PATH:{mpi}/bin", mpi=context.facts[Mpi].prefix), *context.facts[Stack].accelerator.toolkit_lines()],
        context.cluster.job_user,
    )


def _channel_indexes(request: EnvRequest, mirror: str | None) -> list[str]:
    """Return the URLs by which preflight tests that the channels can be reached."""
    named = (name for name in request.channels if name != "defaults")
    channels = (name if "://" in name else f"{(mirror or '').rstrip('/')}/{name}" for name in named)
    return [f"{channel.rstrip('/')}/noarch/repodata.json" for channel in channels]


def build_environments(context: NodeContext, names: Iterable[str] | None = None) -> Iterator[Resource]:
    """Yield the environments that this node builds for its platform: of `names`, or the inventory's."""
    settings = context.settings[CondaSettings]
    variables = {
        "CI": "false",  # Conda accepts terms unasked if it thinks that it runs in CI.
        "CONDA_PLUGINS_AUTO_ACCEPT_TOS": "yes" if settings.conda_accept_terms else "no",
        "PIP_ROOT_USER_ACTION": "ignore",
        "PYTHONNOUSERSITE": "1",
    }
    if settings.conda_mirror:
        variables["CONDA_CHANNEL_ALIAS"] = settings.conda_mirror
    if settings.pip_index:
        variables["PIP_INDEX_URL"] = settings.pip_index
    for place, request in requests(context, names):
        if origin_of(context, place.name, request)[0] == context.node:
            mirror, platform = settings.conda_mirror, context.facts.platform
            reachable = context.reachable(_channel_indexes(request, mirror), NETWORK_FIX)
            how = (context.network, variables, reachable, _recipe(context, place), platform, mirror)
            built = BuiltEnv(place, request, *how, in_use_by=environment_work_script(place.path))
            if cuda := context.survey.once(surveyed_cuda, platform):
                built = replace(built, before_solving=override(cuda, context.node.name))
                if wants_gpu_builds(built.recipe.env):
                    built = replace(built, after_solving=refuse_cpu_builds(cuda))
            yield built


def copy_environments(context: NodeContext, names: Iterable[str] | None = None) -> Iterator[Resource]:
    """Yield the environments that this node copies from another: of `names`, or the inventory's."""
    for place, request in requests(context, names):
        origin, contents = origin_of(context, place.name, request)
        if origin != context.node:
            route = (context.facts.address, origin.name, node_addresses(context.survey)[origin.name])
            yield CopiedEnv(place, request, *route, contents, in_use_by=environment_work_script(place.path))


def _activation(context: NodeContext) -> Iterator[Resource]:
    """Yield the files that set each environment's variables. They are conda's hooks, so `conda activate` runs them."""
    for place, _ in requests(context):
        lines = list(bash_lines(context.settings[CondaSettings].conda_envs[place.name], place.path))
        if lines and not context.facts[CondaFacts].envs[place.name].intact:
            yield Deferred(f"set the variables of the environment {place.name}", after="conda")
            continue
        for hook, text in {"activate": imported(lines, restorable=True), "deactivate": RESTORE}.items():
            path = f"{place.path}/etc/conda/{hook}.d/zz-cluster-setup.sh"
            yield File(path, text_of(text) if lines else None, permanent=True)


def _packages(context: NodeContext) -> Iterator[str]:
    return system_packages(context.settings[CondaSettings].envs_on(context.node.name).values())


def _no_miniconda(survey: Survey) -> Iterator[Finding]:
    for node, facts in survey.present:
        if (
            node.settings[CondaNodeSettings].conda_installer == PINNED_MINICONDA
            and not facts[CondaFacts].has_conda
            and (_CURRENT, facts.architecture) not in _MINICONDA_SHA256
        ):
            yield Finding(
                id="conda-architecture",
                nodes=(node.name,),
                cause=f"there is no pinned Miniconda for {facts.architecture}",
                fix="Set `conda_installer` to an installer for it, or to None.",
            )


def _missing_environments(survey: Survey) -> Iterator[Finding]:
    settings = survey.settings[CondaSettings]
    for name in (name for name, env in settings.conda_envs.items() if env.existing):
        for node, facts in holders(survey, name):
            conda = facts[CondaFacts]
            checked = node.name in survey.targets and conda.has_conda and has_own_conda(NodeContext(survey, node))
            if checked and not conda.envs[name].packages:
                yield missing_environment(EnvLocation(settings.conda_prefix, name), node.name)


def missing_environment(place: EnvLocation, node: str) -> Finding:
    """Return the finding for an `existing` environment that the node lacks."""
    return Finding(
        id="conda-env-missing",
        nodes=(node,),
        cause=f"the environment {place.name} is marked `existing`, but there is none in {place.path}",
        fix="Copy it there from a node that has it. Or list its packages in place of `existing`, under another name.",
    )


def _cpu_builds(survey: Survey) -> Iterator[Finding]:
    for context, place, request in requests_by_platform(survey, survey.settings[CondaSettings].conda_envs):
        yield from lasting_cpu_builds(survey, place.name, request, context.facts.platform)


def _preflight(survey: Survey) -> Iterator[Finding]:
    yield from _no_miniconda(survey)
    yield from _missing_environments(survey)
    yield from _cpu_builds(survey)
    settings, head = survey.settings[CondaSettings], (survey.cluster.head.name,)
    if BASE in settings.conda_envs and not settings.conda_envs[BASE].existing:
        fix = "Give yours another name in `conda_envs`. To use conda's as it is, mark it `existing`."
        yield Finding(id="conda-env-foreign", nodes=head, cause="the environment base is conda's own", fix=fix)
    if settings.conda_prefix.startswith("/root/") and survey.cluster.job_users and not environments_of(survey.cluster):
        yield Finding(
            id="conda-unreadable",
            severity="warning",
            nodes=head,
            cause=f"{settings.conda_prefix} is in root's home, which is not opened to the job users",
            fix="If they need conda, set `conda_prefix` to a place that all can read, such as /opt/miniconda3.",
        )


STAGE = Stage(
    "conda",
    (_access, _install, user_config.files, build_environments, copy_environments, _activation),
    _packages,
    _preflight,
    resurvey=True,
    limitations=user_config.withheld,
)
