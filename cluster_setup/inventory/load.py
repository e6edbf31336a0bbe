"""From an inventory file to pyinfra's hosts and groups.

pyinfra's own loader merges a host that is listed twice and takes a missing file for a host name, so files are read
here, by the same rules of precedence.
"""

import runpy
import traceback
from collections import Counter
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.inventory import Inventory

from cluster_setup.errors import UsageError
from cluster_setup.inventory.ranges import expand
from cluster_setup.inventory.yaml_file import read_yaml

Data = dict[str, Any]
Group = tuple[list[tuple[str, Data]], Data]


@dataclass(frozen=True)
class InventorySource:
    name: str
    directory: Path
    groups: dict[str, Group]

    def build(self) -> Inventory:
        """Make a new pyinfra inventory; each can serve only one pyinfra `State`."""
        try:
            return Inventory(self.groups["all"], **self.groups)
        except PyinfraError as error:
            raise UsageError(f"{self.name}: {error}") from None


def load(argument: str) -> InventorySource:
    """Read a Python or YAML file, or take a connector such as `@vagrant`."""
    path = Path(argument)
    directory = path.parent.absolute() if path.is_file() else Path.cwd()
    try:
        groups = _read(path) if path.is_file() else _connector(argument)
        hosts = [name for members, _ in groups.values() for name, _ in members]
        groups.setdefault("all", ([(name, {}) for name in dict.fromkeys(hosts)], {}))
        groups.setdefault(path.stem, ([(name, {}) for name, _ in groups["all"][0]], {}))
        for folder in dict.fromkeys([Path.cwd(), directory]):
            for file in sorted(folder.glob("group_data/*.py")):
                members, data = groups.get(file.stem, ([], {}))
                groups[file.stem] = members, data | _group_data(file)
    except (ValueError, OSError) as error:
        raise UsageError(f"{argument}: {error}") from None
    return InventorySource(argument, directory, groups)


def _connector(argument: str) -> dict[str, Group]:
    if not argument.startswith("@"):
        raise ValueError("no such inventory file")
    return {"all": _group("all", argument.split(","), {})}


def _read(path: Path) -> dict[str, Group]:
    if path.suffix.lower() in (".yml", ".yaml"):
        return {"all": _yaml_group(read_yaml(path))}
    if path.suffix.lower() != ".py":
        raise ValueError("an inventory's name must end in .py, .yml or .yaml")
    groups = {}
    for name, value in _execute(path).items():
        if name.startswith("_"):
            continue
        match value:
            case (list() | tuple() as hosts, dict() as data) if isinstance(value, tuple):
                groups[name] = _group(name, hosts, data)
            case list() if all(isinstance(host, str | tuple) for host in value):
                groups[name] = _group(name, value, {})
    return groups


def _yaml_group(document: Data) -> Group:
    entries = document.pop("hosts", None)
    if not isinstance(entries, list):
        raise ValueError("hosts: expected a list of names, ranges such as node[01-16], or mappings with a name")
    hosts = []
    for number, entry in enumerate(entries, 1):
        data = copy(entry) if isinstance(entry, dict) else {"name": entry}
        name = data.pop("name", None)
        if not isinstance(name, str | int):
            raise ValueError(f"hosts: entry {number} has no name")
        try:
            hosts += [(expanded, data) for expanded in expand(str(name))]
        except ValueError as error:
            raise ValueError(f"hosts: {error}") from None
    return _group("hosts", hosts, document)


def _group(name: str, entries: Any, data: Data) -> Group:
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


def _group_data(path: Path) -> Data:
    try:
        names = _execute(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    exported = names.get("__all__", names)
    return {
        name: value
        for name, value in names.items()
        if name in exported and not name.startswith("__") and not isinstance(value, ModuleType) and not callable(value)
    }


def _execute(path: Path) -> Data:
    try:
        return runpy.run_path(str(path))
    except SyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"line {lines[-1]}: " if lines else ""
        raise ValueError(f"{where}{type(error).__name__}: {error}") from None
