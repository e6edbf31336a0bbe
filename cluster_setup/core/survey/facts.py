"""What the survey has found out about one node."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from cluster_setup.core import distros

T = TypeVar("T")


class Passwd(NamedTuple):
    uid: int
    gid: int
    home: str


@dataclass(frozen=True, kw_only=True)
class Facts:
    distro: distros.Distro
    release: str
    platform: str
    """Nodes that agree on this can share a conda environment."""
    architecture: str
    glibc: tuple[int, ...]
    container: bool
    seconds: float
    """What the questions about the system took it."""
    cores: int
    kernel: str
    boot: str
    """An ID that changes with every boot."""
    selinux: bool

    hostname: str
    address: str
    addresses: tuple[str, ...]
    interface: str | None
    interfaces: Mapping[str, str]
    """By address."""
    subnet: str | None

    login: str
    """Whom we log in as."""
    ssh_port: int
    accounts: Mapping[str, Passwd]

    cached: frozenset[str]
    """The names of the downloads that it holds."""
    provisioned: bool
    files: Mapping[str, str]
    """On the head: our lines in the files that list the nodes."""
    parts: Mapping[type, Any] = field(default_factory=dict)
    """What each feature has read from the answers to its own questions, by its type."""

    def __getitem__(self, kind: type[T]) -> T:
        part: T = self.parts[kind]
        return part

    @property
    def system(self) -> str:
        return f"{self.distro.id} {self.release} {self.architecture}"
