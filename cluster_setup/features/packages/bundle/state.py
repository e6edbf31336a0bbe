"""What a node says of its packages and their sources.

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
_DESCRIPTION = (
    rf"package %{{NAME}} %{{EPOCHNUM}}:%{{VERSION}}-%{{RELEASE}} %{{ARCH}}\n{_RELATIONS}[file %{{FILENAMES}}\n]"
)


def question(manager: str) -> Script:
    """Reads what is installed on a node, and its package sources with their keys."""
    own = sh_file(__name__, "apt.sh") if manager == "apt-get" else sh_file(__name__, "rpm.sh", description=_DESCRIPTION)
    return Script(lines(sh_file(__name__, "sections.sh", format=_FORMAT, system=SYSTEM), own), timeout=120)


@contextmanager
def parsing() -> Iterator[None]:
    """The answer has travelled in a file that people can edit."""
    try:
        yield
    except (LookupError, ValueError):
        raise ClusterSetupError(_DAMAGED) from None


@dataclass(frozen=True)
class State:
    text: str = field(repr=False)

    def __post_init__(self) -> None:
        if self.section("format") != _FORMAT or not self.section("system"):
            raise ClusterSetupError(_DAMAGED)

    def named(self, kind: str) -> dict[str, str]:
        """The sections of a kind, by name."""
        found = re.finditer(rf"(?ms)^@@ {kind}(?: ([^\n]*))?\n(.*?)(?=^@@ |\Z)", self.text)
        return {each[1] or "": each[2] for each in found}

    def section(self, kind: str) -> str:
        return self.named(kind).get("", "").strip()

    def has(self, package: str) -> bool:
        return re.search(rf"(?mi)^package:? {re.escape(package)}( |$)", self.section("installed")) is not None
