"""Slurm from source: one node builds an archive, and every node of its kind installs that.

The archive has a manifest, which names the build and has the checksum of each file. An installation is judged by
those checksums and by whether it runs, so one that was cut short or damaged does not count.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.resources.downloads import CACHE, RELAY_FIX, RSYNC, Download
from cluster_setup.resources.file import digest
from cluster_setup.resources.resource import Bundled, Difference, Requirement, Resource
from cluster_setup.shell import Shell, sh

PREFIX = "/usr/local"
_MANIFEST = "lib/slurm/cluster-setup.sha256"
MANIFEST = f"{PREFIX}/{_MANIFEST}"

_CONFIGURE = (
    f"--prefix={PREFIX} --libdir={PREFIX}/lib --sysconfdir=/etc/slurm --localstatedir=/var --with-pmix"
    " --enable-silent-rules --disable-debug --disable-static --disable-dependency-tracking"
    " CFLAGS='-O1 -fno-strict-aliasing'"
    # The builder may happen to have libraries for these, which the other nodes lack.
    " --without-readline --without-lz4 --without-hdf5 --disable-sview --disable-slurmrestd"
)
_PLUGINS = "auth_munge mpi_pmix accounting_storage_mysql"
_WORK = f"{CACHE}/slurm-build"
_LISTED = "sed -n 's/^[0-9a-f]*  //p'"


@dataclass(frozen=True)
class Build:
    source: Download
    system: str
    """The distribution, release and architecture."""

    @property
    def name(self) -> str:
        """The archive's, in a node's cache."""
        return f"slurm-{digest(f'{self.source.name} {self.system}')[:20]}.tar.gz"

    @property
    def path(self) -> str:
        return f"{CACHE}/{self.name}"

    @property
    def is_installed(self) -> Shell:
        """A shell test."""
        return sh(
            """(cd {prefix} && grep -qxF {heading} {manifest} && sha256sum --check --status {manifest} &&
            sbin/slurmd -V) >/dev/null 2>&1""",
            prefix=PREFIX,
            heading=f"# {self.name}",
            manifest=_MANIFEST,
        )

    def pack(self, directory: str) -> str:
        """Shell text that makes the archive of the files that the manifest there lists."""
        return f"""cd {directory}; {{ echo {_MANIFEST}; {_LISTED} {_MANIFEST}; }} | tar -czf {self.path}.part -T -
            sync {self.path}.part; mv {self.path}.part {self.path}"""


@dataclass(frozen=True)
class BuiltSlurm(Resource):
    build: Build
    address: str
    reachable: tuple[Requirement, ...] = ()
    derived = True

    def probe(self) -> Script:
        return Script(
            f"if [ -f {self.build.path} ]; then echo built; elif {self.build.is_installed}; then echo installed; fi"
        )

    def compare(self, seen: str) -> Difference | None:
        if not seen:
            return Difference(f"build Slurm for {self.build.system}")
        return Difference("pack its Slurm for other nodes") if "installed" in seen else None

    def requirements(self, seen: str) -> Iterable[Requirement]:
        return () if seen else self.reachable

    def bundled(self, seen: str) -> Iterable[Bundled]:
        return () if seen else self.build.source.bundled

    def space(self) -> Mapping[str, int]:
        return {CACHE: 600}

    def apply(self, node: Remote, seen: str) -> None:
        build = self.build
        if seen:
            node.check(f"mkdir -p {CACHE}; {build.pack(PREFIX)}", timeout=300)
            return
        tarball, staged = build.source.deliver(node, self.address, None), f"{_WORK}/staged{PREFIX}"
        node.check(
            # A run that was killed may have left its build running.
            f"""exec 9>{_WORK}.lock; flock 9; [ ! -f {build.path} ] || exit 0
            rm -rf {_WORK}; mkdir -p {_WORK}/source; cd {_WORK}/source
            tar --no-same-owner --strip-components=1 -xf {tarball}
            [ -f META ] && [ -f configure ] && [ -d src/slurmd ] || {{ echo "It is not Slurm's source." >&2; exit 1; }}
            logged() {{ "$@" >>{_WORK}/log 2>&1 || {{ tail -n 20 {_WORK}/log >&2; exit 1; }}; }}
            logged ./configure {_CONFIGURE}
            logged nice make -s -j "$(nproc)" -C src
            logged make -s -C src install DESTDIR={_WORK}/staged
            logged make -s install-pkgincludeHEADERS DESTDIR={_WORK}/staged
            logged make -s -C etc
            mkdir -p {staged}/lib/systemd/system
            cp etc/slurmctld.service etc/slurmd.service etc/slurmdbd.service {staged}/lib/systemd/system
            cd {staged}
            for plugin in {_PLUGINS}; do
                [ -e lib/slurm/$plugin.so ] && continue
                {{ grep WARNING {_WORK}/log; echo "It was built without the plugin $plugin."; }} >&2; exit 1
            done
            sums=$(find * ! -type d ! -name '*.la' ! -name '*.a' -exec sha256sum {{}} +)
            version=$(LD_LIBRARY_PATH=lib/slurm sbin/slurmd -V)
            printf '%s\\n' '# {build.name}' "# $version" "$sums" >{_MANIFEST}
            {build.pack(staged)}
            cd /; rm -rf {_WORK}""",
            timeout=7200,
            fix=f"See {_WORK}/log there, and check that `slurm_source` is a release that builds on {build.system}.",
        )


@dataclass(frozen=True)
class InstalledSlurm(Resource):
    build: Build
    address: str
    origin: str | None
    """The address of a node that has the archive."""
    admit: Callable[[str], None] = field(compare=False)
    """Given the build's version, it raises NodeError if the node cannot go on with that."""

    def probe(self) -> Script:
        return Script(f"if {self.build.is_installed}; then echo yes; fi")

    def compare(self, seen: str) -> Difference | None:
        return None if seen else Difference(f"install the Slurm from source in {PREFIX}")

    def space(self) -> Mapping[str, int]:
        return {PREFIX: 60}

    def apply(self, node: Remote, seen: str) -> None:
        archive = self.build.path
        self._fetch(node)
        manifest = node.check(
            f"gzip --test {archive} || {{ rm {archive}; exit 1; }}; tar -xOf {archive} {_MANIFEST}",
            fix="That copy of the build was damaged, and has been deleted. Provision again.",
        )
        self.admit(manifest.splitlines()[1].rpartition(" ")[2])
        node.check(
            # Slurm complains of the plugins that another version has left. The cache may have its libraries, too.
            f"""mkdir -p {PREFIX}; cd {PREFIX}
            [ ! -f {_MANIFEST} ] || {_LISTED} {_MANIFEST} | grep -vxF "$(tar -tf {archive})" | xargs -r rm -f
            tar --no-same-owner -xf {archive}
            [ ! -e /sys/fs/selinux/enforce ] || {_LISTED} {_MANIFEST} | xargs restorecon
            ldconfig; systemctl daemon-reload; sbin/slurmd -V""",
            timeout=300,
        )

    def _fetch(self, node: Remote) -> None:
        archive = self.build.path
        if node.run(f"mkdir -p {CACHE}; test -f {archive}").ok:
            return
        if not self.origin:
            fix = "Mend the node that builds it, then provision again."
            raise NodeError(f"no node has built it for {self.build.system}", fix=fix)
        with node.fleet.relay(archive, self.address, self.origin) as holder:
            node.check(f"{RSYNC} {holder}:{archive} {archive}", timeout=600, fix=RELAY_FIX)

    def writes(self) -> str:
        return MANIFEST
