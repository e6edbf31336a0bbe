"""One device, and what goes wrong in reading a vendor's list of them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cluster_setup.core.remote import NodeError, Outcome


class Pci(NamedTuple):
    vendor: str
    device: str
    kind: str
    """Class and subclass, such as 0302."""


@dataclass(frozen=True)
class Device:
    id: int
    """The number by which the vendor's tools know it."""
    file: str
    name: str = ""
    health: Literal["ok", "warning", "error"] = "ok"
    condition: str = ""
    """In the tool's words."""
    address: str = ""
    """Of its own network port, with a prefix length."""
    port_error: str = ""
    """Why that address is not known. It is never taken for there being none."""
    pod: tuple[str, str] | None = None
    """In a super pod: the pod's number, and the device's own in it."""
    sysfs: str = ""
    """Its directory under /sys, which tells its NUMA node."""


class RebootNeeded(NodeError):
    """A fault of a node's driver that a reboot ends."""


def not_understood(tool: str, answer: Outcome) -> NodeError:
    cause = f"the answer of {tool} is not understood" if answer.ok else f"{tool} fails"
    fix = f"Run {tool} there, and see `dmesg`. To use the node without its devices, set its `accelerator` to cpu."
    return NodeError(cause, answer.complaint or f"status {answer.status}, and no output", fix, id="device-query-failed")


def on_bus(text: str) -> str:
    """The directory of the PCI address in a tool's words, if there is one."""
    match = re.search(r"(?i)[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", text)
    return f"/sys/bus/pci/devices/{match[0].lower()}" if match else ""


def paired(ids: Sequence[int], files: Iterable[str], stem: str, tool: str) -> list[str]:
    """The file of each device. Where the tool's numbers are not those of the files, both are taken in order."""
    numbers = sorted(int(end) for file in files if (end := file.removeprefix(stem)).isdigit())
    if not set(ids) <= set(numbers):
        if len(numbers) != len(ids):
            cause = f"{tool} lists {len(ids)} devices, but there are {len(numbers)} files {stem}N"
            fix = "A reboot makes them anew. A container must be given all of the devices that the tool lists."
            raise NodeError(cause, " ".join(f"{stem}{number}" for number in numbers), fix, id="device-count")
        ids = numbers
    return [f"{stem}{number}" for number in ids]
