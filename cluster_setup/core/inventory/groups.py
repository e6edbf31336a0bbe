"""A group as pyinfra takes it: hosts with their own settings, and the settings that they share."""

from collections import Counter
from typing import Any

Data = dict[str, Any]
Group = tuple[list[tuple[str, Data]], Data]


def group(name: str, entries: Any, data: Data) -> Group:
    """Make a group of names and (name, settings) pairs, or raise ValueError."""
    hosts = []
    for number, entry in enumerate(entries, 1):
        match (entry, {}) if isinstance(entry, str) else entry:
            case (str() as host, dict() as host_data) if host.strip():
                hosts.append((host.strip(), host_data))
            case _:
                raise ValueError(f"{name}: entry {number} is neither a name nor a (name, settings) pair")
    for host, count in Counter(host for host, _ in hosts).items():
        if count > 1:
            raise ValueError(f"{name}: {host} is listed twice")
    return hosts, data
