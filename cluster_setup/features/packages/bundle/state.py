"""The survey of a node's installed packages and their sources: the script, and its parsed answer.

Survey files keep the answer, so sections are only ever added. Each starts with a line `@@ KIND [NAME]`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.remote import Script
from cluster_setup.core.resources.bundled_repository import SYSTEM
from cluster_setup.core.shell import lines, sh_file

_FORMAT = "1"
_DAMAGED = "The survey's list of system packages is damaged, or is from a newer cluster-setup. Survey again."
_RELATIONS = "".join(
    rf"[{kind.lower()} %{{{kind}NAME}} %{{{kind}FLAGS:depflags}} %{{{kind}VERSION}}\n]"
    for kind in ("PROVIDE", "REQUIRE", "CONFLICT", "OBSOLETE")
)
_RPM_QUERY = (
    rf"package %{{NAME}} %{{EPOCHNUM}}:%{{VERSION}}-%{{RELEASE}} %{{ARCH}}\n{_RELATIONS}[file %{{FILENAMES}}\n]"
)


def question(manager: str) -> Script:
    """Return a script that prints what is installed on a node, and its package sources with their keys."""
    start = sh_file(__name__, "sections.sh", format=_FORMAT, system=SYSTEM)
    rest = sh_file(__name__, "apt.sh") if manager == "apt-get" else sh_file(__name__, "rpm.sh", description=_RPM_QUERY)
    return Script(lines(start, rest), timeout=120)


@contextmanager
def parsing() -> Iterator[None]:
    """Report a parsing error as a damaged survey, since the answer has travelled in a file that people can edit."""
    try:
        yield
    except (LookupError, ValueError):
        raise ClusterSetupError(_DAMAGED) from None


@dataclass(frozen=True)
class PackageState:
    """A node's answer to `question`."""

    text: str = field(repr=False)

    def __post_init__(self) -> None:
        if self.section("format") != _FORMAT or not self.section("system"):
            raise ClusterSetupError(_DAMAGED)

    def sections(self, kind: str) -> dict[str, str]:
        """Return the sections of a kind, by name."""
        found = re.finditer(rf"(?ms)^@@ {kind}(?: ([^\n]*))?\n(.*?)(?=^@@ |\Z)", self.text)
        return {match[1] or "": match[2] for match in found}

    def section(self, kind: str) -> str:
        """Return the one unnamed section of a kind, which is empty if it is missing."""
        return self.sections(kind).get("", "").strip()

    def lists(self, package: str) -> bool:
        """Return whether the node's package database has an entry for the package."""
        return re.search(rf"(?mi)^package:? {re.escape(package)}( |$)", self.section("installed")) is not None
