"""System packages, installed in one transaction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.inventory.repository import Repository
from cluster_setup.resources.downloads import CACHE, NETWORK_FIX, Network
from cluster_setup.resources.resource import Difference, Requirement, Resource


class PackageManager(Protocol):
    """Shell text for one family of distributions. It may use what `Network.preamble` sets up.

    `replacing` and `pattern` are extended regular expressions. Packages whose names start like `replacing` may be
    changed although they are held, or be removed.
    """

    @property
    def program(self) -> str: ...

    def installed(self, names: Sequence[str]) -> str:
        """Prints those of the packages that are fully installed."""

    def lock_holders(self) -> str:
        """Prints the processes that hold the manager's locks."""

    def rehearse(self, names: Sequence[str], replacing: str = "") -> str:
        """Succeeds if the packages can be had without removing others. Changes nothing."""

    def install(self, names: Sequence[str], lock_timeout: int, replacing: str = "") -> str: ...

    def repository(self, name: str, repository: Repository, key: str) -> tuple[str, list[str]]:
        """The path and the lines of the file that adds it. `key` is where its key lies on the node."""

    def unheld(self, pattern: str) -> str:
        """Prints the installed packages whose names start like the pattern, and which an upgrade could change."""

    def hold(self, names: Sequence[str]) -> str: ...

    def damaged(self, pattern: str) -> str:
        """Prints the package and path of each missing or altered program or library, among the packages that match."""

    def reinstall(self, names: Sequence[str]) -> str:
        """A command for an administrator to type."""

    def reach(self, url: str) -> str:
        """Succeeds if the URL can be downloaded, using only what a bare node has."""


@dataclass(frozen=True)
class Scarce:
    """Packages that the distribution itself lacks, and what to say if no other source has them."""

    names: tuple[str, ...]
    id: str
    cause: str
    fix: str


@dataclass(frozen=True)
class Packages(Resource):
    names: tuple[str, ...]
    manager: PackageManager
    network: Network
    lock_timeout: int
    files: tuple[Path, ...] = ()
    """Rpm files on the controller. Less its ending, the name of one is what rpm knows it by."""
    replacing: str = ""
    scarce: Scarce | None = None
    sources_ready: str = "true"
    """A test. Until the inventory's repositories have been added, preflight cannot tell what can be had."""

    def probe(self) -> Script:
        return Script(self.manager.installed(self._wanted))

    def compare(self, seen: str) -> Difference | None:
        missing = self._missing(seen)
        return Difference(f"install {', '.join(missing)}") if missing else None

    def requirements(self, seen: str) -> Iterable[Requirement]:
        missing = [name for name in self._missing(seen) if name in self.names]
        if self.scarce and (scarce := [name for name in missing if name in self.scarce.names]):
            missing = [name for name in missing if name not in scarce]
            yield Requirement(self.scarce.id, self._rehearsal(scarce), self.scarce.cause, self.scarce.fix)
        if missing:
            yield Requirement(
                "no-package-source",
                self._rehearsal(missing),
                "the system packages cannot be installed from the node's package sources",
                f"If a source was not reached: {NETWORK_FIX} If a package is unknown, check it and the sources.",
            )

    def space(self) -> Mapping[str, int]:
        return {"/usr": 700, "/var/cache": 300}

    def apply(self, node: Remote, seen: str) -> None:
        missing = self._missing(seen)
        # Straight from the controller, since the nodes cannot yet log in to each other.
        uploads = {f"{CACHE}/{file.name}": file for file in self.files if file.stem in missing}
        for target, file in uploads.items():
            node.check(f"mkdir -p {CACHE}")
            node.upload(file, target)
        self._await_lock(node)
        wanted = [*(name for name in missing if name in self.names), *uploads]
        install = self.manager.install(wanted, self.lock_timeout, self.replacing)
        node.check(self.network.preamble + install, timeout=3600 + self.lock_timeout)

    @property
    def _wanted(self) -> list[str]:
        return [*self.names, *(file.stem for file in self.files)]

    def _missing(self, seen: str) -> list[str]:
        return [name for name in self._wanted if name not in seen.split()]

    def _rehearsal(self, names: Sequence[str]) -> Script:
        rehearse = self.manager.rehearse(names, self.replacing)
        return Script(f"{{ {self.sources_ready}\n}} || exit 0\n{self.network.preamble}{rehearse}", timeout=600)

    def _await_lock(self, node: Remote) -> None:
        holders = node.check(
            f"""end=$(($(date +%s) + {self.lock_timeout}))
            while holders=$({self.manager.lock_holders()}); [ "$holders" ] && [ $(date +%s) -lt $end ]; do sleep 1; done
            echo "$holders" """,
            timeout=self.lock_timeout + 60,
        ).strip()
        if holders:
            raise NodeError(
                f"another program still holds the package manager's lock after {self.lock_timeout} s",
                holders,
                "Let it finish and provision again, or raise `package_lock_timeout`. Do not delete the lock.",
                id="dpkg-lock",
            )


@dataclass(frozen=True)
class Held(Resource):
    """Packages that work only together, and so must not be upgraded by themselves."""

    pattern: str
    manager: PackageManager
    network: Network

    def probe(self) -> Script:
        return Script(self.manager.unheld(self.pattern))

    def compare(self, seen: str) -> Difference | None:
        return Difference(f"hold {', '.join(seen.split())}") if seen.split() else None

    def apply(self, node: Remote, seen: str) -> None:
        node.check(self.network.preamble + self.manager.hold(seen.split()), timeout=600)
