"""Conda environments: solved and built on one node, and copied from there to the nodes of its kind."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from posixpath import dirname

from cluster_setup.core.bundle.archive import REMAKE_FIX
from cluster_setup.core.obstacle import Obstacle
from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.downloads import CACHE, IN_BUNDLE, NETWORK_FIX, RELAY_FIX, RSYNC, Download, Network
from cluster_setup.core.resources.resource import NOTHING, BundleMember, Difference, Requirement, Resource
from cluster_setup.core.resources.running_work import work_listing
from cluster_setup.core.shell import Shell, lines, sh, sh_file
from cluster_setup.core.urls import without_secrets
from cluster_setup.features.conda.lock_file import Pins
from cluster_setup.features.conda.obstacles import BrokenCondarc
from cluster_setup.features.conda.pins import NOTES, fetch_script, install_script
from cluster_setup.features.conda.recipe import Recipe
from cluster_setup.features.conda.request import EnvRequest
from cluster_setup.features.conda.state import BASE, FINGERPRINT, EnvLocation, EnvState

_TIMEOUT = 4 * 3600
_PACKAGES = sh('"$TMPDIR/packages"')
_CREATE = ("create", "--no-default-packages")
_MOVE_COPY_IN = sh('mv -T "$TMPDIR/copy" "$env"')
# Copies the old environment by hard links, which is safe since conda and pip replace a package's files. Our notes and
# conda's history are written in place, so they must not be shared.
_LINK_OLD = sh(
    """cp -alT "$env/." "$TMPDIR/copy"; rm -f "$TMPDIR"/copy/.cluster-setup/*
    cp -a --remove-destination "$env/conda-meta/history" "$TMPDIR/copy/conda-meta/\""""
)


@dataclass(frozen=True)
class _Env(Resource):
    place: EnvLocation
    request: EnvRequest

    def probe(self) -> Script:
        return self.place.probe()

    def space(self) -> Mapping[str, int]:
        return {self.place.prefix: 2000}

    def _state(self, seen: str) -> EnvState:
        state = EnvState.parse(seen)
        if state.exists and not state.request:
            raise self._foreign_error
        return state

    @property
    def _foreign_error(self) -> NodeError:
        return NodeError(
            f"the environment {self.place.path} was made by someone else",
            fix="Give yours another name in `conda_envs`, or move that directory away.",
            id="conda-env-foreign",
        )

    @property
    def _locked(self) -> Shell:
        """Shell text that takes the environment's lock, and so waits for work that an interrupted run left going."""
        record = self.place.record
        return sh("mkdir -p {records}; exec 9>{record}.lock; flock 9", records=dirname(record), record=record)

    def _replacing(self, prepare: Shell, create: Shell, sources: str = "") -> Shell:
        """Return the script that puts a new environment in the old one's place. See replace_env.sh."""
        if self.place.name == BASE:  # It is conda itself, and holds all the others.
            raise self._foreign_error
        script = sh_file(
            __name__,
            "replace_env.sh",
            env=self.place.path,
            record=self.place.record,
            request=self.request.digest,
            sources=sources,
            fingerprint=FINGERPRINT,
            prepare=prepare,
            create=create,
        )
        return lines(self._locked, sh("mkdir -p {envs}", envs=dirname(self.place.path)), script)


@dataclass(frozen=True)
class BuiltEnv(_Env):
    """An environment on the node that builds it for its platform."""

    network: Network
    variables: Mapping[str, str] = field(repr=False)
    reachable: tuple[Requirement, ...]
    recipe: Recipe
    platform: str
    mirror: str | None = field(repr=False)
    before_solving: Shell = NOTHING
    after_solving: Shell = NOTHING

    def compare(self, seen: str) -> Difference | None:
        state = self._state(seen)
        if self.request.is_met(state):
            return None
        verb = "update" if self._extends(state) else "rebuild" if state.exists else "build"
        return Difference(f"{verb} the conda environment {self.place.name}")

    def _extends(self, state: EnvState) -> bool:
        return not self.network.bundle and self.request.extends(state)

    def obstacles(self) -> Iterable[Obstacle]:
        return [BrokenCondarc(self.place.prefix)]

    def requirements(self, seen: str) -> Iterable[Requirement]:
        return self.reachable

    def bundled(self, seen: str) -> Iterable[BundleMember]:
        how = "as the lock file pins it" if self.request.pins else "as it is now listed"
        return [BundleMember(self._member, f"the environment {self.place.name} for {self.platform}, {how}")]

    def space(self) -> Mapping[str, int]:
        bundle = self.network.bundle
        size = bundle.manifest.members[self._member].size if bundle and self._member in bundle else 0
        return {**super().space(), **({CACHE: 2 * (size >> 20)} if size else {})}

    @property
    def _pins(self) -> Pins | None:
        return self.request.pins_with(self.network.bundle, self.platform)

    @property
    def _member(self) -> str:
        return self.request.member(self.platform, self._pins)

    def _gather(self, node: Remote, pins: Pins | None) -> Shell:
        """Return shell text that downloads the pinned packages, or unpacks them from the bundle."""
        if not self.network.bundle:
            return fetch_script(pins, self.request.all_channels, self.mirror, _PACKAGES) if pins else sh("")
        if not pins or self._member not in self.network.bundle:
            raise NodeError("the bundle does not have the environment", fix=REMAKE_FIX)
        download = Download(IN_BUNDLE + self._member, None, self.network, ".tar")
        return sh(
            """remove_tree {unpacked}; mkdir -p {unpacked}/pip
            tar --no-same-owner -xf {archive} -C {unpacked}; rm {archive}; mv {unpacked}/conda {packages}
            export PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1""",
            unpacked=self.recipe.unpacked,
            archive=download.deliver(node, self.recipe.address, None),
            packages=_PACKAGES,
        )

    def _solve(self, command: Sequence[str], specs: Sequence[str]) -> Shell:
        """Return shell text that has conda solve the specs, and install the result in "$env"."""
        # A URL may hold a password, and conda writes its command line into the environment. So it gets a name.
        channels = self.request.channels
        names = {url: f"private-{number}" for number, url in enumerate(channels) if url != without_secrets(url)}
        create = sh(
            """printf %s {condarc} >"$CONDARC"
            {prefix}/bin/conda {command} --yes --quiet --prefix "$env" --override-channels {channels} {specs}""",
            command=command,
            condarc=json.dumps({"custom_multichannels": {name: [url] for url, name in names.items()}}),
            prefix=self.place.prefix,
            channels=[("--channel", names.get(channel, channel)) for channel in channels],
            specs=specs,
        )
        return lines(self.before_solving, create, self.after_solving)

    def apply(self, node: Remote, seen: str) -> None:
        node.check(self._locked, _TIMEOUT)  # As it ends, a killed run's build deletes what we now deliver.
        if self._extends(state := EnvState.parse(seen)) and self._add(node, self.request.added_specs(state)):
            return
        pins, specs = self._pins, self.request.specs
        create = install_script(pins, self.place.prefix, _PACKAGES) if pins else self._solve(_CREATE, specs)
        self._build(node, self._gather(node, pins), create, pins)

    def _add(self, node: Remote, specs: Sequence[str]) -> bool:
        """Install the additions, and return whether that has worked. It fails if one needs another Python."""
        install = self._solve(["install"], specs) if specs else NOTHING
        try:
            self._build(node, _LINK_OLD, lines(_MOVE_COPY_IN, install), None)
        except NodeError as error:
            if error.id == "unreachable":
                raise
            return False
        return True

    def _build(self, node: Remote, gather: Shell, install: Shell, pins: Pins | None) -> None:
        prepare = lines(
            *(sh("export {name}={value}", name=name, value=value) for name, value in self.variables.items()),
            sh('export CONDARC=$TMPDIR/condarc; : >"$CONDARC"'),
            gather,
        )
        create = lines(
            install,
            replace(self.recipe, pins=pins).script(),
            sh("echo {entries} >{notes}/entries", entries=sorted(self.request.entries), notes=NOTES),
        )
        self.recipe.deliver(node)
        script = lines(self.network.preamble, self._replacing(prepare, create, self.recipe.sources))
        node.check(script, _TIMEOUT, fix=self._fix)

    @property
    def _fix(self) -> str:
        correct = f"If a package was not found or a step failed, correct conda_envs.{self.place.name}"
        if self.network.bundle:
            return f"{correct}, and make the bundle again. What a source build needs can be listed in its step's `pip`."
        if self.request.pins:
            correct += ", or take it out of the lock file to solve it anew"
            return f"{correct}. If a site was not reached: {NETWORK_FIX}"
        terms = "If a channel has terms that you accept, set `conda_accept_terms`."
        return f"{correct}. If a site was not reached: {NETWORK_FIX} {terms}"


@dataclass(frozen=True)
class CopiedEnv(_Env):
    """An environment that is copied from `origin`, or from a node that has copied it already."""

    address: str
    origin: str
    origin_address: str
    contents: str | None
    """The origin's fingerprint. None if the origin has yet to build the environment."""

    def compare(self, seen: str) -> Difference | None:
        state = self._state(seen)
        if self.request.is_met(state) and state.contents == self.contents:
            return None
        return Difference(f"copy the conda environment {self.place.name} from {self.origin}")

    def copies_from(self) -> str:
        return self.origin_address

    def apply(self, node: Remote, seen: str) -> None:
        if self.contents is None:
            fix = f"Let {self.origin} build the environment first: fix the error there, and provision again."
            raise NodeError(f"{self.origin} does not have the environment", fix=fix, id="stage-missing")
        contents = self.contents

        def copy_from(holder: str) -> None:
            prepare = sh(
                """{rsync} --link-dest="$env" {holder}:"$env/" "$TMPDIR/copy/"
                [ "$(fingerprint "$TMPDIR/copy")" = {contents} ] || { echo {changed} >&2; exit 1; }""",
                rsync=RSYNC,
                holder=holder,
                contents=contents,
                changed=f"{self.place.path} on {holder} has changed during this run, so it was not copied.",
            )
            node.check(self._replacing(prepare, _MOVE_COPY_IN), _TIMEOUT, fix=RELAY_FIX)

        node.fleet.relay((self.place, self.origin), self.origin_address).receive(self.address, copy_from)


def environment_work_script(path: str) -> Shell:
    """Return shell text that lists the processes running from the environment, and the jobs that activated it."""
    return work_listing(sh("using_environment {path}", path=path))
