"""Addresses that an active firewall trusts. MPI and srun listen on random ports, so no list of ports would do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cluster_setup.engine import Remote, Script
from cluster_setup.resources.resource import Difference, Resource

_TRUSTED = "firewall-cmd --zone=trusted"


def trusting(firewall: str, addresses: Sequence[str]) -> tuple[str, ...]:
    if firewall == "ufw":
        return tuple(f"ufw prepend allow from {address} comment cluster-setup" for address in addresses)
    # Twice, instead of a reload, which would drop the rules that Docker has added.
    sources = " ".join(f"--add-source={address}" for address in addresses)
    return f"{_TRUSTED} {sources}", f"{_TRUSTED} --permanent {sources}"


@dataclass(frozen=True)
class Trust(Resource):
    firewall: Literal["firewalld", "ufw"]
    addresses: tuple[str, ...]

    def probe(self) -> Script:
        """A line of addresses for each place in which all must be."""
        if self.firewall == "firewalld":
            return Script(f"{_TRUSTED} --list-sources && {_TRUSTED} --permanent --list-sources")
        return Script(r"""all=$(ufw status) && echo $(echo "$all" | sed -nE 's/^Anywhere +ALLOW +(\S+).*/\1/p')""")

    def compare(self, seen: str) -> Difference | None:
        if missing := self._missing(seen):
            update = len(missing) < len(self.addresses)
            return Difference(f"have {self.firewall} trust {', '.join(missing)}", update)
        return None

    def apply(self, node: Remote, seen: str) -> None:
        missing = self._missing(seen)
        node.check("\n".join(trusting(self.firewall, missing)), timeout=60 + 10 * len(missing))

    def _missing(self, seen: str) -> list[str]:
        places = [set(re.sub(r"/32\b", "", line).split()) for line in seen.splitlines()]
        return [address for address in self.addresses if not all(address in place for place in places)]
