"""Conda environments: solved and built on one node, and copied from there to the nodes of its kind.

An environment's packages do not tell which list they were solved from. So a record beside it holds a digest of that
list, and a fingerprint of the result. It counts as installed only while its live fingerprint is the recorded one.
"""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from shlex import join, quote

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.inventory.conda_env import CondaEnv
from cluster_setup.inventory.settings import Settings
from cluster_setup.lock_file import LockFile, Pins
from cluster_setup.resources import env_pins
from cluster_setup.resources.channels import file_name, public
from cluster_setup.resources.downloads import CACHE, IN_BUNDLE, NETWORK_FIX, RELAY_FIX, RSYNC, Download, Network
from cluster_setup.resources.env_steps import Recipe
from cluster_setup.resources.file import digest
from cluster_setup.resources.resource import Bundled, Difference, Requirement, Resource, fields

BASE = "base"
_UNFINISHED = "unfinished"
_FRAMEWORKS = ("torch", "tensorflow", "deepspeed", "horovod")


@dataclass(frozen=True)
class EnvState:
    exists: bool = False
    request: str = ""
    """Empty: not ours."""
    contents: str = ""
    intact: bool = False
    frameworks: frozenset[str] = frozenset()
    packages: frozenset[str] = frozenset()
    """Conda's, each as NAME-VERSION-BUILD."""
    pip: tuple[str, ...] = ()
    commits: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, seen: str) -> "EnvState":
        found = fields(seen)
        request, _, recorded = found.get("record", "").partition(" ")
        contents = found.get("contents", "")
        return cls(
            exists=bool(contents),
            request=request,
            contents=contents,
            intact=bool(contents) and contents == recorded,
            frameworks=frozenset(_FRAMEWORKS).intersection(found),
            packages=frozenset(each.removesuffix(".json") for each in found.get("packages", "").split()),
            pip=env_pins.pip_pins(found.get("pip", "")),
            commits=env_pins.commits(found.get("commits", "")),
        )


@dataclass(frozen=True)
class Place:
    prefix: str
    name: str

    @property
    def path(self) -> str:
        return self.prefix if self.name == BASE else f"{self.prefix}/envs/{self.name}"

    @property
    def record(self) -> str:
        return f"{self.prefix}/.cluster-setup/{self.name}"

    @property
    def invalidate(self) -> str:
        """A command after which `provision` copies or builds the environment anew."""
        return f"echo damaged >{quote(self.record)}"

    @property
    def preamble(self) -> str:
        return f"""env={quote(self.path)} record={quote(self.record)}
            fingerprint() {{
                (cd "$env" && printf '%s\\n' conda-meta/*.json bin/python* lib/python*/site-packages/*-info \
                    lib/python*/site-packages/*/__init__.py) | sha256sum | cut -c 1-32
            }}
            """

    def probe(self) -> Script:
        return Script(
            f"""{self.preamble}
            [ ! -e "$record" ] || echo "record=$(cat "$record")"
            [ -z "$(ls -A "$env" 2>/dev/null)" ] || echo "contents=$(fingerprint)"
            echo packages=$(ls "$env/conda-meta" 2>/dev/null | grep '\\.json$')
            echo pip=$({env_pins.LIST_PIP})
            echo commits=$(grep -sH . {env_pins.NOTES}/commit.*)
            for name in {" ".join(_FRAMEWORKS)}; do
                # An editable package has only its metadata here.
                for each in "$env"/lib/python*/site-packages/$name "$env"/lib/python*/site-packages/$name-*-info; do
                    [ ! -d "$each" ] || echo $name=yes
                done
            done"""
        )


@dataclass(frozen=True)
class Request:
    packages: tuple[str, ...]
    pip: tuple[str, ...]
    channels: tuple[str, ...]
    steps: tuple[str, ...] = ()
    """Their fingerprints."""
    public_steps: tuple[str, ...] = ()
    pins: Pins | None = None
    """What the lock file says that these lists came to."""

    @classmethod
    def of(cls, name: str, env: CondaEnv, settings: Settings, platform: str, lock: LockFile) -> "Request":
        request = cls(
            env.packages,
            env.pip,
            env.channels or settings.conda_channels,
            tuple(step.fingerprint for step in env.steps),
            tuple(step.public_fingerprint for step in env.steps),
        )
        return replace(request, pins=lock.entry(name, platform, request.key))

    @property
    def specs(self) -> tuple[str, ...]:
        return (*self.packages, *(["pip"] if self.pip or self.steps else []))

    @property
    def all_channels(self) -> tuple[str, ...]:
        """With those that a package names for itself."""
        return tuple(dict.fromkeys([*self.channels, *(each.split("::")[0] for each in self.packages if "::" in each)]))

    @property
    def digest(self) -> str:
        lists = (sorted(self.packages), sorted(self.pip), (*self.channels, *self.steps))
        return digest("\n\n".join(map("\n".join, lists)))[:32]

    @property
    def key(self) -> str:
        """The digest for files that are passed around. It tells nothing of a password, and outlasts a new one."""
        packages, pip, channels = (tuple(map(public, each)) for each in (self.packages, self.pip, self.channels))
        return Request(packages, pip, channels, self.public_steps).digest

    def is_met(self, state: EnvState) -> bool:
        if not state.intact or state.request != self.digest:
            return False
        if not self.pins:
            return True
        packages = {re.sub(r"\.(conda|tar\.bz2)$", "", file_name(pin)) for pin in self.pins.conda}
        return packages == state.packages and self.pins.allows(state.pip, state.commits)

    def member(self, platform: str, pins: Pins | None = None) -> str:
        """In a bundle: the pins that it has for these lists, or the packages of these pins."""
        return f"environments/{platform.replace(' ', '-')}/{self.key}{f'.{pins.digest}.tar' if pins else '.json'}"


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
                raise NodeError("the bundle does not have it", fix="Make the bundle again, from this inventory.")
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
