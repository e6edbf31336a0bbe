"""Conda and its environments, the same on every node."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from cluster_setup.engine import Script
from cluster_setup.inventory import Node
from cluster_setup.inventory.settings import PINNED_MINICONDA
from cluster_setup.resources.conda import Conda
from cluster_setup.resources.conda_env import BuiltEnv, CopiedEnv, Place, Request
from cluster_setup.resources.downloads import NETWORK_FIX, Download
from cluster_setup.resources.env_steps import Recipe
from cluster_setup.resources.file import File, text_of
from cluster_setup.resources.resource import Deferred, Requirement, Resource
from cluster_setup.resources.variables import RESTORE, bash_lines, imported
from cluster_setup.results import Finding
from cluster_setup.stages.stage import Stage, View
from cluster_setup.survey import Survey

_MINICONDA = "https://repo.anaconda.com/miniconda/Miniconda3-py312_{}-Linux-{}.sh"
_CURRENT, _FOR_OLD_GLIBC = "25.1.1-2", "24.11.1-0"
_MINICONDA_SHA256 = {
    (_CURRENT, "x86_64"): "4766d85b5f7d235ce250e998ebb5a8a8210cbd4f2b0fea4d2177b3ed9ea87884",
    (_CURRENT, "aarch64"): "6d05b9f9b7f327b90797a4cf56d68c81578bab2f63257a3e7a8b72cb0f0e4b5d",
    (_FOR_OLD_GLIBC, "x86_64"): "636b209b00b6673471f846581829d4b96b9c3378679925a59a584257c3fef5a3",
    (_FOR_OLD_GLIBC, "aarch64"): "9180a2f1fab799fd76e9ef914643269dcf5bad9d455623b905b87f5d39ae140f",
}


def _has_own_conda(view: View) -> bool:
    """On a share, the head's conda serves all."""
    return bool(view.node.settings.conda_installer) and (view.is_head or not view.share_of(view.settings.conda_prefix))


def _reachable(view: View, urls: Iterable[str], fix: str) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(
            "no-package-source",
            Script(view.network.preamble + view.distro.manager.reach(url), timeout=90),
            f"{url} cannot be downloaded",
            fix,
        )
        for url in urls
        # A password would show in the node's process list.
        if url.startswith(("http://", "https://")) and not urlsplit(url).username
    )


def _installer(view: View) -> Download:
    source, checksum = view.node.settings.conda_installer or "", view.node.settings.conda_installer_sha256
    if source == PINNED_MINICONDA:
        pinned = _CURRENT if view.facts.glibc >= (2, 28) else _FOR_OLD_GLIBC, view.facts.architecture
        source, checksum = _MINICONDA.format(*pinned), _MINICONDA_SHA256.get(pinned)
    return Download(source, checksum, view.network, suffix=".sh")  # Under another name it refuses to run.


def _install(view: View) -> Iterator[Resource]:
    if not _has_own_conda(view):
        return
    survey, installer = view.survey, _installer(view)
    conda = Conda(view.settings.conda_prefix, installer, view.facts.address)
    if view.facts.has_conda:
        yield conda
    elif origin := next((facts.address for _, facts in survey.present if installer.name in facts.cached), None):
        yield replace(conda, origin=origin)
    else:
        # The first node that needs it fetches it for all, so only that one must reach the site.
        needing = (node for node, facts in survey.present if node.name in survey.targets and not facts.has_conda)
        first = next((node for node in needing if _installer(View(survey, node)).source == installer.source), None)
        fix = f"{NETWORK_FIX} Or set `conda_installer` to a file on the controller, or to None."
        yield replace(conda, reachable=_reachable(view, [installer.source] if first == view.node else [], fix))


def _requests(view: View, names: Iterable[str] | None = None) -> Iterator[tuple[Place, Request]]:
    """By default, of the inventory's environments."""
    settings = view.settings
    for name in (settings.conda_envs if names is None else names) if _has_own_conda(view) else ():
        env = view.cluster.environments[name]
        yield (
            Place(settings.conda_prefix, name),
            Request(
                env.packages,
                env.pip,
                env.channels or settings.conda_channels,
                tuple(step.fingerprint for step in env.steps),
            ),
        )


def _origin(view: View, name: str, request: Request) -> tuple[Node, str | None]:
    """The node whose environment the others copy, and its fingerprint if it has been built.

    Of those that are up to date it is one of the majority, so a new or damaged node gets what the rest have.
    """
    alike = [(node, facts.envs[name]) for node, facts in view.survey.present if facts.platform == view.facts.platform]
    current = [(node, env.contents) for node, env in alike if env.intact and env.request == request.digest]
    if current:
        votes = Counter(contents for _, contents in current)
        return max(current, key=lambda holder: votes[holder[1]])
    if view.share_of(view.settings.conda_prefix):
        return view.cluster.head, None
    # A build may need the toolkit and the devices, which a head often lacks.
    builders = [node for node, _ in alike if node.name in view.survey.targets] or [view.node]
    return max(builders, key=lambda node: bool(view.survey.facts[node.name].stack.devices)), None


def _recipe(view: View, place: Place) -> Recipe:
    return Recipe(
        view.cluster.environments[place.name],
        place.prefix,
        place.path,
        view.network,
        view.facts.address,
        view.facts.architecture,
        [f"PATH=$PATH:{view.facts.mpi.prefix}/bin", *view.accelerator.toolkit_lines()],
        view.cluster.job_user,
    )


def build(view: View, names: Iterable[str] | None = None) -> Iterator[Resource]:
    settings = view.settings
    variables = {
        "CI": "false",  # Where it takes itself to be in CI, conda accepts terms by itself.
        "CONDA_PLUGINS_AUTO_ACCEPT_TOS": "yes" if settings.conda_accept_terms else "no",
        "PIP_ROOT_USER_ACTION": "ignore",
        "PYTHONNOUSERSITE": "1",
    }
    if settings.conda_mirror:
        variables["CONDA_CHANNEL_ALIAS"] = settings.conda_mirror
    if settings.pip_index:
        variables["PIP_INDEX_URL"] = settings.pip_index
    for place, request in _requests(view, names):
        if _origin(view, place.name, request)[0] == view.node:
            mirror = (settings.conda_mirror or "").rstrip("/")
            channels = [
                name if "://" in name else f"{mirror}/{name}" for name in request.channels if name != "defaults"
            ]
            urls = [f"{channel.rstrip('/')}/noarch/repodata.json" for channel in channels]
            yield BuiltEnv(
                place, request, view.network, variables, _reachable(view, urls, NETWORK_FIX), _recipe(view, place)
            )


def copy(view: View, names: Iterable[str] | None = None) -> Iterator[Resource]:
    for place, request in _requests(view, names):
        origin, contents = _origin(view, place.name, request)
        if origin != view.node:
            yield CopiedEnv(
                place, request, view.facts.address, origin.name, view.survey.addresses[origin.name], contents
            )


def _activation(view: View) -> Iterator[Resource]:
    """In conda's own hooks, so that a plain `conda activate` gives them too."""
    for place, _ in _requests(view):
        lines = list(bash_lines(view.settings.conda_envs[place.name], place.path))
        if lines and not view.facts.envs[place.name].intact:
            yield Deferred(f"set the variables of the environment {place.name}", after="conda")
            continue
        for hook, text in {"activate": imported(lines, restorable=True), "deactivate": RESTORE}.items():
            yield File(f"{place.path}/etc/conda/{hook}.d/zz-cluster-setup.sh", text_of(text) if lines else None)


def _packages(view: View) -> Iterator[str]:
    for step in (step for env in view.settings.conda_envs.values() for step in env.steps):
        yield from (*step.system_packages, *(["git"] if step.git else []), *(["patch"] if step.patches else []))


def _no_miniconda(survey: Survey) -> Iterator[Finding]:
    for node, facts in survey.present:
        if (
            node.settings.conda_installer == PINNED_MINICONDA
            and (_CURRENT, facts.architecture) not in _MINICONDA_SHA256
        ):
            yield Finding(
                id="conda-architecture",
                nodes=(node.name,),
                cause=f"there is no pinned Miniconda for {facts.architecture}",
                fix="Set `conda_installer` to an installer for it, or to None.",
            )


STAGE = Stage("conda", (_install, build, copy, _activation), _packages, _no_miniconda, resurvey=True)
