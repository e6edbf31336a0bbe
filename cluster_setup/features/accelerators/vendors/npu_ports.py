"""The network ports of Ascend devices, which hccn_tool reads and sets."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Interface

from cluster_setup.core.remote import Remote, Script
from cluster_setup.core.resources.resource import Difference, Resource
from cluster_setup.core.shell import Shell, sh, words

HCCN_TOOL = sh('"$(command -v hccn_tool || echo /usr/local/Ascend/driver/tools/hccn_tool)"')


def each_port(text: Shell) -> Shell:
    """Return shell text that runs `text` for all devices in parallel, each with its own "$id".

    It prints a line for each device: the ID, then the output. `text` may fail.
    """
    return sh(
        """set -- /dev/davinci[0-9]*; set -f; for file; do
            id=${file#/dev/davinci}
            # shellcheck disable=SC2046 # Splitting puts the answer on one line.
            [ ! -e "$file" ] || echo "$id" $(set +e; { {text}; } 2>&1) &
        done; wait""",
        text=text,
    )


def hccn(arguments: Shell) -> Shell:
    """Return the command that runs hccn_tool on the device "$id", with a time-out."""
    return sh('timeout $((10 * PACE)) {tool} -i "$id" {arguments}', tool=HCCN_TOOL, arguments=arguments)


def address_in(output: str) -> str:
    """Return the address in hccn_tool's output, with its prefix length, or an empty string if none is set."""
    match = re.search(r"ipaddr:\s*([\d.]+)\s+netmask:\s*([\d.]+)", output)
    try:
        return str(IPv4Interface("/".join(match.groups()))) if match and match[1] != "0.0.0.0" else ""
    except ValueError:
        return ""


def set_address(id: int, address: str) -> Shell:
    interface = IPv4Interface(address)
    return words(HCCN_TOOL, "-i", id, "-ip", "-s", "address", str(interface.ip), "netmask", str(interface.netmask))


@dataclass(frozen=True)
class DeviceAddress(Resource):
    id: int
    address: str

    def probe(self) -> Script:
        return Script(sh("id={id}; {ask} || true", id=self.id, ask=hccn(sh("-ip -g"))))

    def compare(self, seen: str) -> Difference | None:
        what = f"give NPU {self.id} the address {self.address}"
        return None if address_in(seen) == self.address else Difference(what)

    def apply(self, node: Remote, seen: str) -> None:
        node.check(set_address(self.id, self.address))
