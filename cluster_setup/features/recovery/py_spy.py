"""py-spy on the nodes. It is one static program, so they get the controller's own and download nothing."""

import platform
import sys
from dataclasses import dataclass
from pathlib import Path

from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.downloads import Download, Network
from cluster_setup.core.resources.file import File
from cluster_setup.core.resources.resource import Difference
from cluster_setup.core.shell import sh
from cluster_setup.core.survey import Facts

VERSION = "0.4.4"
"""The version that pyproject.toml asks for."""


def fits(facts: Facts) -> bool:
    """Return whether the controller's py-spy runs on the node."""
    return sys.platform == "linux" and platform.machine() == facts.architecture


def _own() -> Path:
    from importlib.metadata import files

    return next(Path(file.locate()).resolve() for file in files("py-spy") or () if file.name == "py-spy")


@dataclass(frozen=True, kw_only=True)
class PySpy(File):
    """py-spy's binary on a node. `content` is the version that it must have, or None to remove it."""

    address: str
    network: Network

    def probe(self) -> Script:
        return Script(sh("[ ! -e {path} ] || {path} --version 2>&1 || echo damaged", path=self.path))

    def compare(self, seen: str) -> Difference | None:
        if self.content is None or not seen:
            return super().compare(seen)
        return None if seen.split()[-1] == self.content else Difference(f"update {self.path}", update=True)

    def apply(self, node: Remote, seen: str) -> None:
        if self.content is None:
            return super().apply(node, seen)
        download = Download(str(_own()), None, self.network, "")
        try:
            download.deliver(node, self.address, None)
        except NodeError:  # A site may refuse root's logins between its nodes.
            node.upload(_own(), download.path)
        install = sh(
            "install -m 755 {cached} {path}.new; mv -T {path}.new {path}", cached=download.path, path=self.path
        )
        node.check(install)
        return None

    def diff(self, node: Remote) -> str:
        return ""
