"""Where a conda environment lies on a node, and what is found there.

An environment's packages do not tell which list they were solved from. So a record beside it holds a digest of that
list, and a fingerprint of the result. It counts as installed only while its live fingerprint is the recorded one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cluster_setup.core.remote import Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import Shell, sh, sh_file
from cluster_setup.features.conda import pins

BASE = "base"
_FRAMEWORKS = ("torch", "tensorflow", "deepspeed", "horovod")
FINGERPRINT = sh(
    """(cd "$1" && printf '%s\\n' conda-meta/*.json bin/python* lib/python*/site-packages/*-info \\
    lib/python*/site-packages/*/__init__.py) | sha256sum | cut -c 1-32"""
)
"""The body of a function that is given an environment's directory."""


@dataclass(frozen=True)
class EnvState:
    """What the probe found of one environment."""

    exists: bool = False
    request: str = ""
    """The digest of the request that it was built from. Empty if we did not build it."""
    contents: str = ""
    """Its live fingerprint."""
    intact: bool = False
    """Whether that is the recorded fingerprint."""
    frameworks: frozenset[str] = frozenset()
    packages: frozenset[str] = frozenset()
    """The conda packages, each as NAME-VERSION-BUILD."""
    pip: tuple[str, ...] = ()
    commits: Mapping[int, str] = field(default_factory=dict)
    entries: frozenset[str] = frozenset()
    """The `entries` of the request that it was built from, if the build has noted them."""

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
            packages=frozenset(file.removesuffix(".json") for file in found.get("packages", "").split()),
            pip=pins.pip_pins(found.get("pip", "")),
            commits=pins.commits(found.get("commits", "")),
            entries=frozenset(found.get("entries", "").split()),
        )


@dataclass(frozen=True)
class EnvLocation:
    prefix: str
    name: str

    @property
    def path(self) -> str:
        return self.prefix if self.name == BASE else f"{self.prefix}/envs/{self.name}"

    @property
    def record(self) -> str:
        """The path of the file that holds the request's digest and the fingerprint."""
        return f"{self.prefix}/.cluster-setup/{self.name}"

    @property
    def invalidate(self) -> Shell:
        """A command after which `provision` copies or builds the environment anew."""
        return sh("echo damaged >{record}", record=self.record)

    def probe(self) -> Script:
        text = sh_file(
            __name__,
            "probe_env.sh",
            env=self.path,
            record=self.record,
            frameworks=_FRAMEWORKS,
            fingerprint=FINGERPRINT,
            list_pip=pins.LIST_PIP,
        )
        return Script(text)
