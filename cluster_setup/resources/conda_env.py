"""Conda environments: solved and built on one node, and copied from there to the nodes of its kind."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from shlex import join, quote

from cluster_setup.archive import REMAKE_FIX
from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.lock_file import Pins
from cluster_setup.resources import env_pins
from cluster_setup.resources.channels import public
from cluster_setup.resources.downloads import CACHE, IN_BUNDLE, NETWORK_FIX, RELAY_FIX, RSYNC, Download, Network
from cluster_setup.resources.env_request import Request
from cluster_setup.resources.env_state import EnvState, Place
from cluster_setup.resources.env_steps import Recipe
from cluster_setup.resources.resource import Bundled, Difference, Requirement, Resource

_UNFINISHED = "unfinished"


@dataclass(frozen=True)
class _Env(Resource):
    place: Place
    request: Request

    def probe(self) -> Script:
        return self.place.probe()

    def space(self) -> Mapping[str, int]:
        return {self.place.prefix: 2000}

    def _state(self, seen: str) -> EnvState:
        state = EnvState.parse(seen)
        if state.exists and not state.request:
            raise NodeError(
                f"the environment {self.place.path} was made by someone else",
                fix="Give yours another name in `conda_envs`, or move that directory away.",
                id="conda-env-foreign",
            )
        return state

    @property
    def _locked(self) -> str:
        """An interrupted run's work goes on without it, and has to end first."""
        return f"""{self.place.preamble}mkdir -p "${{record%/*}}" "${{env%/*}}"; exec 9>"$record.lock"; flock 9\n"""

    def _recorded(self, script: str) -> str:
        return f"""echo {_UNFINISHED} >"$record"
            {script}
            sync -f "$env" 2>/dev/null || sync
            echo {self.request.digest} "$(fingerprint)" >"$record"
            """


@dataclass(frozen=True)
class BuiltEnv(_Env):
    network: Network
    variables: Mapping[str, str] = field(repr=False)
    reachable: tuple[Requirement, ...]
    recipe: Recipe
    platform: str
    mirror: str | None = field(repr=False)

    def compare(self, seen: str) -> Difference | None:
        state = self._state(seen)
        if self.request.is_met(state):
            return None
        return Difference(f"{'rebuild' if state.exists else 'build'} the conda environment {self.place.name}")

    def requirements(self, seen: str) -> Iterable[Requirement]:
        return self.reachable

    def bundled(self, seen: str) -> Iterable[Bundled]:
        how = "as the lock file pins it" if self.request.pins else "as it is now listed"
        return [Bundled(self._member, f"the environment {self.place.name} for {self.platform}, {how}")]

    def space(self) -> Mapping[str, int]:
        bundle = self.network.bundle
        size = bundle.manifest.members[self._member].size if bundle and self._member in bundle else 0
        return {**super().space(), **({CACHE: 2 * (size >> 20)} if size else {})}

    @property
    def _pins(self) -> Pins | None:
        """The lock file's, else the bundle's."""
        bundle, listed = self.network.bundle, self.request.member(self.platform)
        if not self.request.pins and bundle and listed in bundle:
            return Pins.model_validate_json(bundle.read(listed))
        return self.request.pins

    @property
    def _member(self) -> str:
        return self.request.member(self.platform, self._pins)

    def _create(self, node: Remote, pins: Pins | None) -> str:
        """Shell text that makes "$env" of conda's packages."""
        request, recipe, cache = self.request, self.recipe, '"$TMPDIR/packages"'
        if self.network.bundle:
            if not pins or self._member not in self.network.bundle:
                raise NodeError("the bundle does not have it", fix=REMAKE_FIX)
            archive = Download(IN_BUNDLE + self._member, None, self.network, ".tar").deliver(node, recipe.address, None)
            return f"""rm -rf {recipe.unpacked}; mkdir -p {recipe.unpacked}/pip
                tar --no-same-owner -xf {archive} -C {recipe.unpacked}; rm {archive}; mv {recipe.unpacked}/conda {cache}
                export PIP_CONFIG_FILE=/dev/null PIP_NO_INDEX=1
                {env_pins.install(pins, self.place.prefix, cache)}"""
        if pins:
            fetch = env_pins.fetch(pins, request.all_channels, self.mirror, cache)
            return f"{fetch}\n{env_pins.install(pins, self.place.prefix, cache)}"
        # A URL may hold a password, and conda writes its command line into the environment. So it gets a name.
        names = {url: f"private-{number}" for number, url in enumerate(request.channels) if url != public(url)}
        condarc = json.dumps({"custom_multichannels": {name: [url] for url, name in names.items()}})
        channels = join(word for each in request.channels for word in ("--channel", names.get(each, each)))
        return f"""printf %s {quote(condarc)} >"$CONDARC"
            {quote(self.place.prefix)}/bin/conda create --yes --quiet --no-default-packages --prefix "$env" \
                --override-channels {channels} {join(request.specs)}"""

    def apply(self, node: Remote, seen: str) -> None:
        node.check(self._locked, timeout=4 * 3600)  # As it ends, a killed run's build deletes what we now deliver.
        pins = self._pins
        build = f"{self._create(node, pins)}\n{replace(self.recipe, pins=pins).script()}"
        self.recipe.deliver(node)
        variables = " ".join(f"{name}={quote(value)}" for name, value in self.variables.items())
        # An environment cannot be moved, so it is built in place. The old one waits aside, and returns on failure.
        node.check(
            f"""{self.network.preamble}{self._locked}
            export {variables} TMPDIR="$record.tmp" CONDARC="$record.tmp/condarc"; old=$record.old
            rm -rf "$TMPDIR"; mkdir -m 700 "$TMPDIR"; : >"$CONDARC"
            if grep -qsx {_UNFINISHED} "$record"; then rm -rf "$env"; else rm -rf "$old"; fi
            [ ! -e "$env" ] || {{ mkdir "$old"; cp "$record" "$old/record"; mv "$env" "$old/env"; }}
            undo() {{ rm -rf "$env"; [ ! -e "$old/env" ] || {{ mv "$old/env" "$env"; mv "$old/record" "$record"; }}; }}
            trap '[ $? = 0 ] || undo; rm -rf "$scratch" "$TMPDIR" "$old" {self.recipe.sources}' EXIT
            trap 'exit 1' TERM PIPE
            {self._recorded(build)}""",
            timeout=4 * 3600,
            fix=self._fix,
        )

    @property
    def _fix(self) -> str:
        correct = f"If a package was not found or a step failed, correct conda_envs.{self.place.name}"
        if self.network.bundle:
            return f"{correct}, and make the bundle again. What a source build needs can be listed in its step's `pip`."
        if self.request.pins:
            return (
                f"{correct}, or take it out of the lock file to solve it anew. If a site was not reached: {NETWORK_FIX}"
            )
        terms = "If a channel has terms that you accept, set `conda_accept_terms`."
        return f"{correct}. If a site was not reached: {NETWORK_FIX} {terms}"


@dataclass(frozen=True)
class CopiedEnv(_Env):
    address: str
    origin: str
    origin_address: str
    contents: str | None
    """The origin's fingerprint. None: it has yet to build the environment."""

    def compare(self, seen: str) -> Difference | None:
        state = self._state(seen)
        if self.request.is_met(state) and state.contents == self.contents:
            return None
        return Difference(f"copy the conda environment {self.place.name} from {self.origin}")

    def apply(self, node: Remote, seen: str) -> None:
        if self.contents is None:
            fix = f"Let {self.origin} build it first: mend the error there, and provision again."
            raise NodeError(f"{self.origin} does not have it", fix=fix, id="stage-missing")
        with node.fleet.relay((self.place, self.origin), self.address, self.origin_address) as holder:
            copy = self._recorded(f'{RSYNC} --delete "{holder}:$env/" "$env/"')
            node.check(self._locked + copy, timeout=4 * 3600, fix=RELAY_FIX)
