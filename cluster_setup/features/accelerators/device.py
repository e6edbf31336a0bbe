"""One accelerator device, and helpers for parsing a vendor's list of devices."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cluster_setup.core.remote import NodeError, Outcome

REBOOT_MARKER = "/run/cluster-setup/reboot-required"
"""Exists while a reboot is pending, and holds the reason. A reboot empties /run."""
REBOOT_FIX = "Reboot the node, or provision with --reboot."

Health = Literal["ok", "warning", "error"]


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
    health: Health = "ok"
    condition: str = ""
    """The device's state, as the vendor's tool reports it."""
    address: str = ""
    """The address of the device's own network port, with a prefix length."""
    port_error: str = ""
    """Why that address could not be read. An unknown address is never treated as an unset one."""
    pod: tuple[str, str] | None = None
    """In a super pod: the pod's ID, and the device's ID within it."""
    sysfs: str = ""
    """Its directory under /sys, which tells its NUMA node."""


class RebootNeeded(NodeError):
    """A driver fault that a reboot cures."""


def not_understood(tool: str, answer: Outcome) -> NodeError:
    """Return the error for a vendor's tool that failed, or whose output could not be parsed."""
    cause = f"the answer of {tool} is not understood" if answer.ok else f"{tool} fails"
    fix = f"Run {tool} on the node, and see `dmesg`. To use it without devices, set its `accelerator` to cpu."
    return NodeError(cause, answer.complaint or f"status {answer.status}, and no output", fix, id="device-query-failed")


def sysfs_directory(text: str) -> str:
    """Return the /sys directory of the first PCI address in the text, or an empty string."""
    match = re.search(r"(?i)[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", text)
    return f"/sys/bus/pci/devices/{match[0].lower()}" if match else ""


def match_files(ids: Sequence[int], files: Iterable[str], stem: str, tool: str) -> list[str]:
    """Return each device's file. If the tool's IDs are not the files' numbers, both are taken in order."""
    numbers = sorted(int(end) for file in files if (end := file.removeprefix(stem)).isdigit())
    if not set(ids) <= set(numbers):
        if len(numbers) != len(ids):
            cause = f"{tool} lists {len(ids)} devices, but there are {len(numbers)} files {stem}N"
            fix = "Reboot the node to recreate the files. A container must be given every device that the tool lists."
            raise NodeError(cause, " ".join(f"{stem}{number}" for number in numbers), fix, id="device-count")
        ids = numbers
    return [f"{stem}{number}" for number in ids]
