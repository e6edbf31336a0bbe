"""System packages, installed in one transaction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.resources.downloads import NETWORK_FIX, Network
from cluster_setup.resources.resource import Difference, Requirement, Resource


class PackageManager(Protocol):
    """Shell text for one family of distributions. It may use what `Network.preamble` sets up."""

    def installed(self, names: Sequence[str]) -> str:
        """Prints those of the packages that are fully installed."""

    def lock_holders(self) -> str:
        """Prints the processes that hold the manager's locks."""

    def rehearse(self, names: Sequence[str]) -> str:
        """Succeeds if the packages can be had without removing others. Changes nothing."""

    def install(self, names: Sequence[str], lock_timeout: int) -> str: ...

    def damaged(self, pattern: str) -> str:
        """Prints the package and path of each missing or altered program or library, among the packages that match."""

    def reinstall(self, names: Sequence[str]) -> str:
        """A command for an administrator to type."""

    def reach(self, url: str) -> str:
        """Succeeds if the URL can be downloaded, using only what a bare node has."""


@dataclass(frozen=True)
class Packages(Resource):
    names: tuple[str, ...]
    manager: PackageManager
    network: Network
    lock_timeout: int

    def probe(self) -> Script:
        return Script(self.manager.installed(self.names))

    def compare(self, seen: str) -> Difference | None:
        missing = self._missing(seen)
        return Difference(f"install {', '.join(missing)}") if missing else None

    def requirements(self, seen: str) -> Iterable[Requirement]:
        yield Requirement(
            "no-package-source",
            Script(self.network.preamble + self.manager.rehearse(self._missing(seen)), timeout=600),
            "the system packages cannot be installed from the node's package sources",
            f"If a source was not reached: {NETWORK_FIX} If a package is unknown, check `packages` and the sources.",
        )

    def space(self) -> Mapping[str, int]:
        return {"/usr": 700, "/var/cache": 300}

    def apply(self, node: Remote, seen: str) -> None:
        self._await_lock(node)
        install = self.manager.install(self._missing(seen), self.lock_timeout)
        node.check(self.network.preamble + install, timeout=3600 + self.lock_timeout)

    def _missing(self, seen: str) -> list[str]:
        return [name for name in self.names if name not in seen.split()]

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
