"""What a node says of its packages and their sources.

Survey files keep the answer, so sections are only ever added. Each starts with a line `@@ KIND [NAME]`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cluster_setup.engine import Script
from cluster_setup.errors import ClusterSetupError
from cluster_setup.resources.stock import SYSTEM

_FORMAT = "1"
_DAMAGED = "The survey's list of system packages is damaged, or is from a newer cluster-setup. Survey again."
_START = rf"""section() {{ printf '\n@@ %s\n' "$*"; }}
    no_logins() {{ sed -E 's,://[^/[:space:]]*@,://,g'; }}
    keys() {{ sort -u | while read -r key; do
        if [ -f "$key" ]; then section key "$key"; base64 "$key"; fi; done; }}
    section format; echo {_FORMAT}
    section system; echo "{SYSTEM}"
"""

_APT = r"""section architecture; dpkg --print-architecture
    section installed
    grep -E '^((Package|Status|Architecture|Version|Provides|(Pre-)?Depends|Breaks|Conflicts):|$)' \
        /var/lib/dpkg/status || exit
    targets=$(apt-get indextargets --no-release-info --format '$(SOURCESENTRY)|$(REPO_URI)|$(BASE_URI)|$(METAKEY)' \
        'Created-By: Packages') || exit
    section targets; echo "$targets" | no_logins
    lists=$(echo "$targets" | sed 's/:[0-9]*|.*//' | sort -u)
    mirrors=$(echo "$targets" | sed -nE 's,^[^|]*\|mirror\+file:/*(/[^|]*[^/|])/?\|.*,\1,p' | sort -u)
    for file in $lists $mirrors; do section file "$file"; sed 's/#.*/#/' "$file" | no_logins; done
    { printf '%s\n' /etc/apt/trusted.gpg /etc/apt/trusted.gpg.d/*.gpg /etc/apt/trusted.gpg.d/*.asc
        sed 's/#.*//' $lists /dev/null | grep -ioE 'signed-by(=[^] ]*|:.*)' | grep -oE '/[^,[:space:]]+'; } | keys"""

_RELATIONS = "".join(
    rf"[{kind.lower()} %{{{kind}NAME}} %{{{kind}FLAGS:depflags}} %{{{kind}VERSION}}\n]"
    for kind in ("PROVIDE", "REQUIRE", "CONFLICT", "OBSOLETE")
)
# Other options and variables may be passwords.
_OPTIONS = "baseurl|mirrorlist|metalink|enabled|priority|gpgcheck|gpgkey"
_VARIABLES = "releasever contentdir sigcontentdir stream infra rltype"
_DESCRIPTION = rf"package %{{NAME}} %{{EPOCHNUM}}:%{{VERSION}}-%{{RELEASE}} %{{ARCH}}\n{_RELATIONS}"
_RPM = rf"""all=$(rpm --query --all --queryformat '{_DESCRIPTION}[file %{{FILENAMES}}\n]') || exit
    section installed; echo "$all" | sed -E '/^file /{{ /bin\/|^file \/etc\//!d; }}'
    lists=$(ls /etc/yum.conf /etc/dnf/dnf.conf /etc/yum.repos.d/*.repo 2>/dev/null)
    for file in $lists; do
        section file "$file"
        awk '/^[^ \t#;]/ {{ on = /^(\[|({_OPTIONS})[ \t]*=)/ }} on && !/^[ \t]*[#;]/' "$file" | no_logins
    done
    for name in {_VARIABLES}; do for file in /etc/yum/vars/$name /etc/dnf/vars/$name; do
        if [ -f $file ]; then section variable $name; cat $file; fi
    done; done
    {{ printf '%s\n' /etc/pki/rpm-gpg/*
        sed 's/#.*//' $lists /dev/null | grep -oE 'file://[^,[:space:]]+' | cut -c8-; }} |
        while read -r key; do grep -lse '-BEGIN PGP PUBLIC KEY' "$key"; done | keys"""


def question(manager: str) -> Script:
    """Reads what is installed on a node, and its package sources with their keys."""
    return Script(_START + (_APT if manager == "apt-get" else _RPM), timeout=120)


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
