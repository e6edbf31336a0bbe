"""Settings from `group_data/<group>.py`, and which file a host's setting came from."""

from pathlib import Path
from types import ModuleType
from typing import Any

from pyinfra.api.host import Host

from cluster_setup.core.inventory.markers import MarkedSettings
from cluster_setup.core.inventory.python_file import read_python


class GroupData(dict[str, Any]):
    """A group's data, overridden by that of one more file. `files` says which file each setting came from."""

    def __init__(self, below: dict[str, Any], added: dict[str, Any], file: Path) -> None:
        super().__init__(below | added)
        self.files: dict[str, Path] = _files(below) | dict.fromkeys(added, file)


def read_group_data(path: Path, marked: MarkedSettings, is_used: bool) -> dict[str, Any]:
    """Return the settings that a group_data file exports. `is_used` says whether the inventory has its group."""
    file = read_python(path, marked)
    exported = file.variables.get("__all__", file.variables.keys() - file.imported)
    if not isinstance(exported, list | tuple | set):
        raise ValueError("__all__: expected a list of names")
    data = {
        name: value
        for name, value in file.variables.items()
        if name in exported and not name.startswith("__") and not isinstance(value, ModuleType) and not callable(value)
    }
    if is_used:
        file.refuse_strays(data)
    return data


def origin(host: Host, setting: str) -> Path | None:
    """Return the group_data file that gives the host this setting, if one does."""
    inventory = host.inventory
    for layer in [host.host_data, *(inventory.group_data[group] for group in reversed(host.groups)), inventory.data]:
        if setting in layer:
            return _files(layer).get(setting)
    return None


def _files(data: dict[str, Any]) -> dict[str, Path]:
    return data.files if isinstance(data, GroupData) else {}
