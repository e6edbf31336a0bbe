"""Addresses that an active firewall trusts. MPI and srun listen on random ports, so no list of ports would do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from cluster_setup.core.remote import Remote, Script
from cluster_setup.core.resources.resource import Difference, Resource
from cluster_setup.core.shell import Shell, lines, sh, words

_TRUSTED = sh("firewall-cmd --zone=trusted")


def trust_commands(firewall: str, addresses: Sequence[str]) -> tuple[Shell, ...]:
    """Return the commands that make ufw or firewalld accept all traffic from the addresses."""
    if firewall == "ufw":
        return tuple(sh("ufw prepend allow from {address} comment cluster-setup", address=ip) for ip in addresses)
    # Change both the running and the saved rules. A reload would drop the rules that Docker has added.
    sources = [f"--add-source={address}" for address in addresses]
    return words(_TRUSTED, sources), words(_TRUSTED, "--permanent", sources)


@dataclass(frozen=True)
class Trust(Resource):
    """The firewall accepts all traffic from these addresses."""

    firewall: Literal["firewalld", "ufw"]
    addresses: tuple[str, ...]

    def probe(self) -> Script:
        """Print the trusted addresses: a line for each rule set (running, saved) that must have them all."""
        if self.firewall == "firewalld":
            return Script(sh("{zone} --list-sources; {zone} --permanent --list-sources", zone=_TRUSTED))
        return Script(sh(r"ufw status | sed -nE 's/^Anywhere +ALLOW +(\S+).*/\1/p' | tr '\n' ' '; echo"))

    def compare(self, seen: str) -> Difference | None:
        if missing := self._missing(seen):
            update = len(missing) < len(self.addresses)
            return Difference(f"have {self.firewall} trust {', '.join(missing)}", update)
        return None

    def apply(self, node: Remote, seen: str) -> None:
        missing = self._missing(seen)
        node.check(lines(*trust_commands(self.firewall, missing)), timeout=60 + 10 * len(missing))

    def _missing(self, seen: str) -> list[str]:
        rule_sets = [set(re.sub(r"/32\b", "", line).split()) for line in seen.splitlines()]
        return [address for address in self.addresses if not all(address in trusted for trusted in rule_sets)]
