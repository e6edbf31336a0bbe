"""System packages, installed in one transaction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from cluster_setup.core.bundle.archive import REMAKE_FIX, Archive
from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.obstacle import Obstacle
from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.bundled_repository import (
    SYSTEM,
    BundledRepository,
    dependencies_marker,
    repository_in,
    repository_member,
)
from cluster_setup.core.resources.downloads import CACHE, NETWORK_FIX, Network
from cluster_setup.core.resources.obstacles import ClosedTemporary, DpkgRecords
from cluster_setup.core.resources.package_cache import fill_cache, listing_script
from cluster_setup.core.resources.resource import BundleMember, Difference, Requirement, Resource, fields
from cluster_setup.core.shell import Shell, lines, sh, sh_file

_REPOSITORY_DIRECTORY = f"{CACHE}/packages"
_ALWAYS = sh("true")


class PackageManager(Protocol):
    """Builds the package commands of one family of distributions. They may use what `Network.preamble` sets up.

    `replacing` and `pattern` are extended regular expressions. Packages whose names start like `replacing` may be
    changed although they are held, or be removed.
    """

    @property
    def program(self) -> str: ...

    @property
    def caches(self) -> tuple[str, ...]: ...

    def offline(self) -> "PackageManager":
        """Return a manager that installs from the bundled repository in "$stock", and ignores the node's sources."""

    def installed(self, names: Sequence[str]) -> Shell:
        """Return a script that prints those of the packages that are fully installed."""

    def versions(self) -> Shell:
        """Return a script that prints each package's name, version and time of installation, between tabs."""

    def interrupted(self) -> Shell:
        """Return a test of whether a transaction has begun and not ended."""

    def lock_holders(self) -> Shell:
        """Return a script that prints the processes that hold the manager's locks."""

    def simulate(self, names: Sequence[str], replacing: str = "") -> Shell:
        """Return a read-only script that prints a plan, and fails unless it installs these and removes no others."""

    def sources_digest_script(self) -> Shell | None:
        """Return a script that prints a digest of all that `simulate` depends on, without downloading any index."""

    def refresh(self) -> Shell:
        """Return a script that brings the sources' indexes up to date, for `download` and `install`. It never fails."""

    def download(self, names: Sequence[str]) -> Shell:
        """Return a script that downloads what `install` would, into one of the `caches`."""

    def install(self, names: Sequence[str], lock_timeout: int, replacing: str = "") -> Shell: ...

    def repository(self, name: str, repository: Repository, key: str) -> tuple[str, list[str]]:
        """Return the path and the lines of the file that adds the repository. `key` is its key's path on the node."""

    def unheld(self, pattern: str) -> Shell:
        """Return a script that prints the installed packages that start like the pattern and are not held."""

    def hold(self, names: Sequence[str]) -> Shell: ...

    def damaged(self, pattern: str) -> Shell:
        """Return a script that prints "PACKAGE PATH" for each lost or altered binary of the packages that match."""

    def reinstall(self, names: Sequence[str]) -> Shell:
        """Return a command that reinstalls the packages, for an administrator to type."""

    def reach(self, url: str) -> Shell:
        """Return a test of whether the URL can be downloaded. It uses only what a bare node has."""


def sheltered(transaction: Shell) -> Shell:
    """Return a script that runs a package transaction, and shows its output only at the end."""
    return sh_file(__name__, "sheltered.sh", install_packages=transaction)


@dataclass(frozen=True)
class ThirdPartyPackages:
    """Packages that the distribution's own sources may lack, and what to say if no other source has them."""

    names: tuple[str, ...]
    error: NodeError


@dataclass(frozen=True)
class Packages(Resource):
    """Packages that are installed, from the node's sources or from the bundle."""

    names: tuple[str, ...]
    manager: PackageManager
    network: Network
    lock_timeout: int
    files: tuple[Path, ...] = ()
    """Rpm files on the controller. A file's name without `.rpm` must be a name that `rpm --query` knows."""
    replacing: str = ""
    """A pattern of the packages that may be removed, or changed although they are held."""
    third_party: tuple[ThirdPartyPackages, ...] = ()
    sources_ready: Shell = _ALWAYS
    """A test of whether the inventory's repositories have been added. Until then, preflight cannot simulate."""
    address: str | None = None
    """The node's address, if it shares its downloads with the others."""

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

    def obstacles(self) -> Iterable[Obstacle]:
        return (ClosedTemporary("/tmp"), DpkgRecords()) if self.manager.program == "apt-get" else ()

    def requirements(self, seen: str) -> Iterable[Requirement]:
        missing = [name for name in self._missing(seen) if name in self.names]
        if not missing and "interrupted" not in fields(seen):
            return
        if bundle := self.network.bundle:
            if repository := repository_in(bundle, fields(seen)["system"]):
                cause = "the bundle lacks system packages that this node needs"
                error = NodeError(cause, fix=REMAKE_FIX, id="bundle-wrong")
                yield Requirement(self._bundle_simulation(repository, missing), error)
            return
        digest = self.manager.sources_digest_script()
        digest_script = Script(lines(self.network.preamble, digest), timeout=60) if digest else None
        for group in self.third_party:
            if names := [name for name in missing if name in group.names]:
                yield Requirement(self._simulation(names), group.error, digest_script)
                if not (missing := [name for name in missing if name not in names]):
                    return
        yield Requirement(
            self._simulation(missing),
            NodeError(
                "the system packages cannot be installed from the node's package sources",
                fix=f"If a source was not reached: {NETWORK_FIX} If a package is unknown, check it and the sources.",
                id="no-package-source",
            ),
            digest_script,
        )

    def bundled(self, seen: str) -> Iterable[BundleMember]:
        system = fields(seen)["system"]
        what = f"the system packages for {system}"
        yield BundleMember(repository_member(system), what)
        if self.network.bundle and (repository := repository_in(self.network.bundle, system)):
            yield from (BundleMember(item.member, what) for item in repository.items)
            for file in self._missing_files(seen):
                yield BundleMember(dependencies_marker(system, file.name), f"the packages that {file.name} depends on")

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
        manager, setup = self.manager, self.manager.refresh()
        if bundle := self.network.bundle:
            manager = manager.offline()
            setup = lines(self._upload_repository(node, bundle, fields(seen)["system"], wanted), manager.refresh())
        elif self.address and wanted:
            self._download_once(node, self.address, wanted)
            setup = sh("")
        install = lines(setup, manager.install(wanted, self.lock_timeout, self.replacing))
        node.check(lines(self.network.preamble, sheltered(install)), timeout=3600 + self.lock_timeout)

    def _download_once(self, node: Remote, address: str, wanted: Sequence[str]) -> None:
        """Refresh the node's indexes, and get the packages into its cache by one download for the cluster."""
        preamble, manager = self.network.preamble, self.manager
        node.check(lines(preamble, sheltered(manager.refresh())), timeout=3600)
        download = lines(preamble, listing_script(manager.download(wanted), manager.caches))
        fill_cache(node, address, node.check(SYSTEM), download)

    def _upload_repository(self, node: Remote, bundle: Archive, system: str, wanted: Sequence[str]) -> Shell:
        """Upload the packages that the node's solver picks. Return text that indexes them, and deletes them at exit."""
        if not (repository := repository_in(bundle, system)):
            raise NodeError(f"the bundle has no system packages for {system}", fix=REMAKE_FIX, id="bundle-wrong")
        simulation = self._bundle_simulation(repository, wanted)
        clear = sh("remove_tree {path}", path=_REPOSITORY_DIRECTORY)
        prepare = lines(clear, sh("mkdir -p {path}", path=_REPOSITORY_DIRECTORY), simulation.text)
        plan = node.check(prepare, simulation.timeout, fix=REMAKE_FIX)
        repository.upload(bundle, set(plan.split()), node, _REPOSITORY_DIRECTORY)
        return lines(sh("trap {clear} EXIT", clear=clear.quoted), repository.index_script(_REPOSITORY_DIRECTORY))

    @property
    def _wanted(self) -> list[str]:
        return [*self.names, *(file.stem for file in self.files)]

    def _missing(self, seen: str) -> list[str]:
        return [name for name in self._wanted if name not in seen.split()]

    def _missing_files(self, seen: str) -> list[Path]:
        return [file for file in self.files if file.stem in self._missing(seen)]

    def _bundle_simulation(self, repository: BundledRepository, names: Sequence[str]) -> Script:
        simulate = self.manager.offline().simulate(names, self.replacing)
        write_index = repository.index_script(sh('"$scratch/stock"'))
        return Script(lines(self.network.preamble, write_index, simulate), timeout=600)

    def _simulation(self, names: Sequence[str]) -> Script:
        ready = sh("{ {ready}\n} || exit 0", ready=self.sources_ready)
        return Script(lines(ready, self.network.preamble, self.manager.simulate(names, self.replacing)), timeout=600)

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
    """A hold on the packages that start like `pattern`. They work only together, so none may be upgraded alone."""

    pattern: str
    manager: PackageManager

    def probe(self) -> Script:
        return Script(self.manager.unheld(self.pattern))

    def compare(self, seen: str) -> Difference | None:
        return Difference(f"hold {', '.join(seen.split())}") if seen.split() else None

    def apply(self, node: Remote, seen: str) -> None:
        node.check(self.manager.hold(seen.split()), timeout=600)
