"""Conda environments: solved and built on one node, and copied from there to the nodes of its kind.

An environment's packages do not tell which list they were solved from. So a record beside it holds a digest of that
list, and a fingerprint of the result. It counts as installed only while its live fingerprint is the recorded one.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from shlex import join, quote

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.resources.downloads import NETWORK_FIX, RELAY_FIX, RSYNC, Network
from cluster_setup.resources.env_steps import Recipe
from cluster_setup.resources.file import digest
from cluster_setup.resources.resource import Difference, Requirement, Resource, fields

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

    @classmethod
    def parse(cls, seen: str) -> "EnvState":
        found = fields(seen)
        request, _, recorded = found.get("record", "").partition(" ")
        contents = found.get("contents", "")
        frameworks = frozenset(_FRAMEWORKS).intersection(found)
        return cls(bool(contents), request, contents, bool(contents) and contents == recorded, frameworks)


@dataclass(frozen=True)
class Place:
    prefix: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.prefix}/envs/{self.name}"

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

    @property
    def digest(self) -> str:
        lists = (sorted(self.packages), sorted(self.pip), (*self.channels, *self.steps))
        return digest("\n\n".join(map("\n".join, lists)))[:32]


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

    def compare(self, seen: str) -> Difference | None:
        state = self._state(seen)
        if state.intact and state.request == self.request.digest:
            return None
        return Difference(f"{'rebuild' if state.exists else 'build'} the conda environment {self.place.name}")

    def requirements(self, seen: str) -> Iterable[Requirement]:
        return self.reachable

    def apply(self, node: Remote, seen: str) -> None:
        request = self.request
        # A URL may hold a password, and conda writes its command line into the environment. So it gets a name.
        names = {url: f"private-{number}" for number, url in enumerate(request.channels) if "@" in url or "/t/" in url}
        condarc = json.dumps({"custom_multichannels": {name: [url] for url, name in names.items()}})
        channels = join(word for each in request.channels for word in ("--channel", names.get(each, each)))
        packages = join((*request.packages, *(["pip"] if request.pip or request.steps else [])))
        build = f"""{quote(self.place.prefix)}/bin/conda create --yes --quiet --no-default-packages --prefix "$env" \
            --override-channels {channels} {packages}"""
        if request.pip:
            build += f"""
                printf '%s\\n' {join(request.pip)} >"$TMPDIR/requirements.txt"
                PATH=$env/bin:$PATH "$env/bin/python" -s -m pip install --no-input -r "$TMPDIR/requirements.txt" """
        build += f"\n{self.recipe.script()}"
        self.recipe.deliver(node)
        variables = " ".join(f"{name}={quote(value)}" for name, value in self.variables.items())
        # An environment cannot be moved, so it is built in place. The old one waits aside, and returns on failure.
        node.check(
            f"""{self.network.preamble}{self._locked}
            export {variables} TMPDIR="$record.tmp" CONDARC="$record.tmp/condarc"; old=$record.old
            rm -rf "$TMPDIR"; mkdir -m 700 "$TMPDIR"; printf %s {quote(condarc)} >"$CONDARC"
            if grep -qsx {_UNFINISHED} "$record"; then rm -rf "$env"; else rm -rf "$old"; fi
            [ ! -e "$env" ] || {{ mkdir "$old"; cp "$record" "$old/record"; mv "$env" "$old/env"; }}
            undo() {{ rm -rf "$env"; [ ! -e "$old/env" ] || {{ mv "$old/env" "$env"; mv "$old/record" "$record"; }}; }}
            trap '[ $? = 0 ] || undo; rm -rf "$scratch" "$TMPDIR" "$old" {self.recipe.sources}' EXIT
            trap 'exit 1' TERM PIPE
            {self._recorded(build)}""",
            timeout=4 * 3600,
            fix=f"If a package was not found or a step failed, correct conda_envs.{self.place.name}. If a site was not "
            f"reached: {NETWORK_FIX} If a channel has terms that you accept, set `conda_accept_terms`.",
        )


@dataclass(frozen=True)
class CopiedEnv(_Env):
    address: str
    origin: str
    origin_address: str
    contents: str | None
    """The origin's fingerprint. None: it has yet to build the environment."""

    def compare(self, seen: str) -> Difference | None:
        state = self._state(seen)
        if state.intact and (state.request, state.contents) == (self.request.digest, self.contents):
            return None
        return Difference(f"copy the conda environment {self.place.name} from {self.origin}")

    def apply(self, node: Remote, seen: str) -> None:
        if self.contents is None:
            fix = f"Let {self.origin} build it first: mend the error there, and provision again."
            raise NodeError(f"{self.origin} does not have it", fix=fix, id="stage-missing")
        with node.fleet.relay((self.place, self.origin), self.address, self.origin_address) as holder:
            copy = self._recorded(f'{RSYNC} --delete "{holder}:$env/" "$env/"')
            node.check(self._locked + copy, timeout=4 * 3600, fix=RELAY_FIX)
