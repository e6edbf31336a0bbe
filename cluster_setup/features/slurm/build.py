"""Slurm from source: one node builds an archive, and every node with the same system installs it.

The archive has a manifest, which names the build and has the checksum of each file. An installation is judged by
those checksums and by whether it runs, so one that was cut short or damaged does not count.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.downloads import CACHE, RELAY_FIX, Download, copy_command
from cluster_setup.core.resources.file import digest
from cluster_setup.core.resources.resource import BundleMember, Difference, Requirement, Resource
from cluster_setup.core.shell import Shell, lines, sh, sh_file

PREFIX = "/usr/local"
_MANIFEST = "lib/slurm/cluster-setup.sha256"
MANIFEST = f"{PREFIX}/{_MANIFEST}"
_WORK = f"{CACHE}/slurm-build"
_LIST_FILES = sh("sed -n 's/^[0-9a-f]*  //p' {manifest}", manifest=_MANIFEST)


@dataclass(frozen=True)
class Build:
    """One source tarball, built for one system."""

    source: Download
    system: str
    """The distribution, release and architecture."""

    @property
    def name(self) -> str:
        """The archive's file name in a node's cache."""
        return f"slurm-{digest(f'{self.source.name} {self.system}')[:20]}.tar.gz"

    @property
    def path(self) -> str:
        return f"{CACHE}/{self.name}"

    @property
    def is_installed(self) -> Shell:
        """A shell test of whether this build is installed, undamaged and able to run."""
        return sh(
            """(cd {prefix} && grep -qxF {heading} {manifest} && sha256sum --check --status {manifest} &&
            sbin/slurmd -V) >/dev/null 2>&1""",
            prefix=PREFIX,
            heading=f"# {self.name}",
            manifest=_MANIFEST,
        )

    @property
    def pack(self) -> Shell:
        """Shell text that makes the archive of the files that the current directory's manifest lists."""
        return sh(
            """{ echo {manifest}; {listed}; } | tar -czf {path}.part -T -
            sync {path}.part; mv {path}.part {path}""",
            manifest=_MANIFEST,
            listed=_LIST_FILES,
            path=self.path,
        )


@dataclass(frozen=True)
class BuiltSlurm(Resource):
    """The build's archive is in this node's cache: compiled here, or packed from the installed files."""

    build: Build
    address: str
    reachable: tuple[Requirement, ...] = ()
    derived = True

    def probe(self) -> Script:
        text = sh(
            "if [ -f {archive} ]; then echo built; elif {is_installed}; then echo installed; fi",
            archive=self.build.path,
            is_installed=self.build.is_installed,
        )
        return Script(text)

    def compare(self, seen: str) -> Difference | None:
        if not seen:
            return Difference(f"build Slurm for {self.build.system}")
        return Difference("pack its Slurm for other nodes") if "installed" in seen else None

    def requirements(self, seen: str) -> Iterable[Requirement]:
        return () if seen else self.reachable

    def bundled(self, seen: str) -> Iterable[BundleMember]:
        return () if seen else self.build.source.bundled

    def space(self) -> Mapping[str, int]:
        return {CACHE: 600}

    def apply(self, node: Remote, seen: str) -> None:
        build = self.build
        if seen:
            node.check(lines(sh("mkdir -p {cache}; cd {prefix}", cache=CACHE, prefix=PREFIX), build.pack), timeout=300)
            return
        script = sh_file(
            __name__,
            "build_slurm.sh",
            tarball=build.source.deliver(node, self.address, None),
            archive=build.path,
            prefix=PREFIX,
            manifest=_MANIFEST,
            work=_WORK,
            pack=build.pack,
        )
        node.check(
            script,
            timeout=7200,
            fix=f"See {_WORK}/log on the node, and check that the release in `slurm_source` builds on {build.system}.",
        )


@dataclass(frozen=True)
class InstalledSlurm(Resource):
    """The build is installed on this node."""

    build: Build
    address: str
    origin: str | None
    """The address of a node that has the archive."""
    check_version: Callable[[str], None] = field(compare=False)
    """Given the build's version, raises NodeError if the node's present Slurm cannot be replaced by it."""

    def probe(self) -> Script:
        return Script(sh("if {is_installed}; then echo yes; fi", is_installed=self.build.is_installed))

    def compare(self, seen: str) -> Difference | None:
        return None if seen else Difference(f"install the Slurm from source in {PREFIX}")

    def space(self) -> Mapping[str, int]:
        return {PREFIX: 60}

    def apply(self, node: Remote, seen: str) -> None:
        archive = self.build.path
        self._fetch(node)
        manifest = node.check(
            sh(
                "gzip --test {archive} || { rm {archive}; exit 1; }; tar -xOf {archive} {manifest}",
                archive=archive,
                manifest=_MANIFEST,
            ),
            fix="The node's copy of the Slurm build was damaged, and has been deleted. Provision again.",
        )
        self.check_version(manifest.splitlines()[1].rpartition(" ")[2])
        install = sh_file(
            __name__, "install_slurm.sh", archive=archive, prefix=PREFIX, manifest=_MANIFEST, listed=_LIST_FILES
        )
        node.check(lines(install, sh("ldconfig; systemctl daemon-reload; sbin/slurmd -V")), timeout=300)

    def _fetch(self, node: Remote) -> None:
        archive = self.build.path
        if node.run(sh("test -f {archive}", archive=archive)).ok:
            return
        if not self.origin:
            fix = "Repair the node that builds Slurm, then provision again."
            raise NodeError(f"no node has built Slurm for {self.build.system}", fix=fix)

        def copy_from(holder: str) -> None:
            copy = copy_command(holder, archive, archive)
            node.check(lines(sh("mkdir -p {cache}", cache=CACHE), copy), timeout=600, fix=RELAY_FIX)

        node.fleet.relay(archive, self.origin).receive(self.address, copy_from)

    def writes(self) -> str:
        return MANIFEST
