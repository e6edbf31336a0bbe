"""The resource that installs conda itself."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.downloads import Download
from cluster_setup.core.resources.resource import BundleMember, Difference, Requirement, Resource
from cluster_setup.core.shell import sh, sh_file


@dataclass(frozen=True)
class Conda(Resource):
    """A conda installation. One that is there already is used as it is."""

    prefix: str
    installer: Download
    address: str
    origin: str | None = None
    """The address of a node that has the installer in its cache."""
    reachable: tuple[Requirement, ...] = ()
    holds_existing: bool = False
    """Whether it holds an `existing` environment, so that no installer may run over it."""

    @property
    def _unfinished(self) -> str:
        """The path of a file that exists while the installer runs, which makes bin/conda long before it is done."""
        return f"{self.prefix}/.cluster-setup-installing"

    def probe(self) -> Script:
        text = sh(
            """if [ -e {unfinished} ]; then echo unfinished
            elif [ -x {prefix}/bin/conda ] && [ -e {prefix}/etc/profile.d/conda.sh ]; then echo installed
            elif [ -d {prefix}/conda-meta ]; then echo damaged
            elif [ -f {prefix} ] || [ "$(find {prefix}/ -mindepth 1 -maxdepth 1 ! -name lost+found 2>/dev/null)" ]
            then echo occupied; fi""",
            unfinished=self._unfinished,
            prefix=self.prefix,
        )
        return Script(text)

    def compare(self, seen: str) -> Difference | None:
        if self.holds_existing and seen.strip() != "installed":
            raise NodeError(
                f"there is no working conda in {self.prefix}, where an `existing` environment should be",
                "a working conda has bin/conda and etc/profile.d/conda.sh",
                "Correct `conda_prefix`, or copy that directory from a node that has it.",
                id="conda-env-missing",
            )
        if seen.strip() == "occupied":
            raise NodeError(
                f"{self.prefix} holds files, but no conda",
                fix="Move them away, or choose another `conda_prefix`.",
                id="conda-prefix-occupied",
            )
        return None if seen.strip() == "installed" else Difference(f"install conda in {self.prefix}")

    def requirements(self, seen: str) -> Iterable[Requirement]:
        return self.reachable

    def bundled(self, seen: str) -> Iterable[BundleMember]:
        return () if self.origin else self.installer.bundled

    def space(self) -> Mapping[str, int]:
        return {self.prefix: 1000, "/var/cache": 200}

    def apply(self, node: Remote, seen: str) -> None:
        installer = self.installer.deliver(node, self.address, self.origin)
        install = sh_file(
            __name__, "install_conda.sh", installer=installer, prefix=self.prefix, unfinished=self._unfinished
        )
        node.check(install, timeout=3600)
