"""The network ports of Ascend devices, which hccn_tool reads and sets."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Interface

from cluster_setup.engine import Remote, Script
from cluster_setup.resources.resource import Difference, Resource

HCCN_TOOL = "$(command -v hccn_tool || echo /usr/local/Ascend/driver/tools/hccn_tool)"


def each_port(text: str) -> str:
    """Shell text that prints, for all devices at once, the ID and what `text` says of "$id", on one line."""
    return f"""set -f; for id in $(set +f; ls -d /dev/davinci[0-9]* | tr -dc '0-9\\n'); do
        echo $id $({{ {text}; }} 2>&1) & done; wait"""


def hccn(arguments: str) -> str:
    return f"timeout $((10 * PACE)) {HCCN_TOOL} -i $id {arguments}"


def address_in(said: str) -> str:
    match = re.search(r"ipaddr:\s*([\d.]+)\s+netmask:\s*([\d.]+)", said)
    try:
        return str(IPv4Interface("/".join(match.groups()))) if match and match[1] != "0.0.0.0" else ""
    except ValueError:
        return ""


def set_address(id: int, address: str) -> str:
    interface = IPv4Interface(address)
    return f"{HCCN_TOOL} -i {id} -ip -s address {interface.ip} netmask {interface.netmask}"


@dataclass(frozen=True)
class DeviceAddress(Resource):
    id: int
    address: str

    def probe(self) -> Script:
        return Script(f"id={self.id}; {hccn('-ip -g')} || true")

    def compare(self, seen: str) -> Difference | None:
        return (
            None if address_in(seen) == self.address else Difference(f"give NPU {self.id} the address {self.address}")
        )

    def apply(self, node: Remote, seen: str) -> None:
        node.check(set_address(self.id, self.address))
