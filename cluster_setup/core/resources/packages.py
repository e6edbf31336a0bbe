"""System packages, installed in one transaction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from cluster_setup.core.bundle.archive import REMAKE_FIX, Archive
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.bundled_repository import (
    SYSTEM,
    BundledRepository,
    needs_member,
    repository_in,
    repository_member,
)
from cluster_setup.core.resources.downloads import CACHE, NETWORK_FIX, Network
from cluster_setup.core.resources.resource import Bundled, Difference, Requirement, Resource, fields
from cluster_setup.core.shell import Shell, lines, sh, sh_file

_STOCK = f"{CACHE}/packages"
_ALWAYS = sh("true")


class PackageManager(Protocol):
    """Shell text for one family of distributions. It may use what `Network.preamble` sets up.

    `replacing` and `pattern` are extended regular expressions. Packages whose names start like `replacing` may be
    changed although they are held, or be removed.
    """

    @property
    def program(self) -> str: ...

    def offline(self) -> "PackageManager":
        """One that installs from a bundle's repository in "$stock", and neither asks nor changes the node's sources."""

    def installed(self, names: Sequence[str]) -> Shell:
        """Prints those of the packages that are fully installed."""

    def interrupted(self) -> Shell:
        """Succeeds if a transaction has begun and not ended."""

    def lock_holders(self) -> Shell:
        """Prints the processes that hold the manager's locks."""

    def rehearse(self, names: Sequence[str], replacing: str = "") -> Shell:
        """Prints a plan, and succeeds if the packages can be had without removing others. Changes nothing."""

    def sources_digest_script(self) -> Shell | None:
        """Asks each source for its index's checksums, and prints a digest of all that a rehearsal depends on."""

    def install(self, names: Sequence[str], lock_timeout: int, replacing: str = "") -> Shell: ...

    def repository(self, name: str, repository: Repository, key: str) -> tuple[str, list[str]]:
        """The path and the lines of the file that adds it. `key` is where its key lies on the node."""

    def unheld(self, pattern: str) -> Shell:
        """Prints the installed packages whose names start like the pattern, and which an upgrade could change."""

    def hold(self, names: Sequence[str]) -> Shell: ...

    def damaged(self, pattern: str) -> Shell:
        """Prints the package and path of each missing or altered program or library, among the packages that match."""

    def reinstall(self, names: Sequence[str]) -> Shell:
        """A command for an administrator to type."""

    def reach(self, url: str) -> Shell:
        """Succeeds if the URL can be downloaded, using only what a bare node has."""


@dataclass(frozen=True)
class ThirdPartyPackages:
    """Packages that the distribution itself lacks, and what to say if no other source has them."""

    names: tuple[str, ...]
    error: NodeError


@dataclass(frozen=True)
class Packages(Resource):
    names: tuple[str, ...]
    manager: PackageManager
    network: Network
    lock_timeout: int
    files: tuple[Path, ...] = ()
    """Rpm files on the controller. Less its ending, the name of one is what rpm knows it by."""
    replacing: str = ""
    third_party: ThirdPartyPackages | None = None
    sources_ready: Shell = _ALWAYS
    """A test. Until the inventory's repositories have been added, preflight cannot tell what can be had."""

    def probe(self) -> Script:
        system = sh("printf system=; {system}", system=SYSTEM) if self.network.bundle else sh("")
        interrupted = sh(
            'if {interrupted}; then [ "$({holders})" ] || echo interrupted=yes; fi',
            interrupted=self.manager.interrupted(),
            holders=self.manager.lock_holders(),
        )
        return Script(lines(system, interrupted, self.manager.installed(self._wanted)))

    def compare(self, seen: str) -> Difference | None:
        if missing := self._missing(seen):
            return Difference(f"install {', '.join(missing)}")
        return Difference("finish an interrupted installation") if "interrupted" in fields(seen) else None

    def requirements(self, seen: str) -> Iterable[Requirement]:
        missing = [name for name in self._missing(seen) if name in self.names]
        if not missing and "interrupted" not in fields(seen):
            return
        if bundle := self.network.bundle:
            if stock := repository_in(bundle, fields(seen)["system"]):
                cause = "the bundle lacks system packages that this node needs"
                yield Requirement(
                    self._stock_rehearsal(stock, missing), NodeError(cause, fix=REMAKE_FIX, id="bundle-wrong")
                )
            return
        if self.third_party and (third_party := [name for name in missing if name in self.third_party.names]):
            yield Requirement(self._rehearsal(third_party), self.third_party.error)
            if not (missing := [name for name in missing if name not in third_party]):
                return
        digest = self.manager.sources_digest_script()
        yield Requirement(
            self._rehearsal(missing),
            NodeError(
                "the system packages cannot be installed from the node's package sources",
                fix=f"If a source was not reached: {NETWORK_FIX} If a package is unknown, check it and the sources.",
                id="no-package-source",
            ),
            Script(lines(self.network.preamble, digest), timeout=60) if digest else None,
        )

    def bundled(self, seen: str) -> Iterable[Bundled]:
        system = fields(seen)["system"]
        what = f"the system packages for {system}"
        yield Bundled(repository_member(system), what)
        if self.network.bundle and (stock := repository_in(self.network.bundle, system)):
            yield from (Bundled(item.member, what) for item in stock.items)
            for file in self._missing_files(seen):
                yield Bundled(needs_member(system, file.name), f"the packages that {file.name} depends on")

    def space(self) -> Mapping[str, int]:
        return {"/usr": 700, "/var/cache": 600 if self.network.bundle else 300}

    def apply(self, node: Remote, seen: str) -> None:
        # Straight from the controller, since the nodes cannot yet log in to each other.
        uploads = {f"{CACHE}/{file.name}": file for file in self._missing_files(seen)}
        for target, file in uploads.items():
            node.check(sh("mkdir -p {cache}", cache=CACHE))
            node.upload(file, target)
        self._await_lock(node)
        wanted = [*(name for name in self._missing(seen) if name in self.names), *uploads]
        manager, stock = self.manager, sh("")
        if bundle := self.network.bundle:
            manager, stock = manager.offline(), self._supply(node, bundle, fields(seen)["system"], wanted)
        install = lines(stock, manager.install(wanted, self.lock_timeout, self.replacing))
        sheltered = sh_file(__name__, "sheltered.sh", install_packages=install)
        node.check(lines(self.network.preamble, sheltered), timeout=3600 + self.lock_timeout)

    def _supply(self, node: Remote, bundle: Archive, system: str, wanted: Sequence[str]) -> Shell:
        """Upload what the node's own solver picks. Return text that makes it a repository until its subshell ends."""
        if not (stock := repository_in(bundle, system)):
            raise NodeError(f"the bundle has no system packages for {system}", fix=REMAKE_FIX, id="bundle-wrong")
        rehearsal = self._stock_rehearsal(stock, wanted)
        clear = sh("remove_tree {stock}", stock=_STOCK)
        prepare = lines(clear, sh("mkdir -p {stock}", stock=_STOCK), rehearsal.text)
        plan = node.check(prepare, rehearsal.timeout, fix=REMAKE_FIX)
        stock.upload(bundle, set(plan.split()), node, _STOCK)
        return lines(sh("trap {clear} EXIT", clear=clear.quoted), stock.laid_out(_STOCK))

    @property
    def _wanted(self) -> list[str]:
        return [*self.names, *(file.stem for file in self.files)]

    def _missing(self, seen: str) -> list[str]:
        return [name for name in self._wanted if name not in seen.split()]

    def _missing_files(self, seen: str) -> list[Path]:
        return [file for file in self.files if file.stem in self._missing(seen)]

    def _stock_rehearsal(self, stock: BundledRepository, names: Sequence[str]) -> Script:
        rehearse = self.manager.offline().rehearse(names, self.replacing)
        return Script(lines(self.network.preamble, stock.laid_out(sh('"$scratch/stock"')), rehearse), timeout=600)

    def _rehearsal(self, names: Sequence[str]) -> Script:
        ready = sh("{ {ready}\n} || exit 0", ready=self.sources_ready)
        return Script(lines(ready, self.network.preamble, self.manager.rehearse(names, self.replacing)), timeout=600)

    def _await_lock(self, node: Remote) -> None:
        wait = sh_file(__name__, "await_lock.sh", limit=self.lock_timeout, lock_holders=self.manager.lock_holders())
        holders = node.check(wait, timeout=self.lock_timeout + 60).strip()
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

    def probe(self) -> Script:
        return Script(self.manager.unheld(self.pattern))

    def compare(self, seen: str) -> Difference | None:
        return Difference(f"hold {', '.join(seen.split())}") if seen.split() else None

    def apply(self, node: Remote, seen: str) -> None:
        node.check(self.manager.hold(seen.split()), timeout=600)
