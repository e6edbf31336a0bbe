"""The file that `survey` writes, which describes an offline site's nodes to the machine that makes the bundle."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cluster_setup.core.bundle.archive import Versioned
from cluster_setup.core.bundle.machine import Machine
from cluster_setup.core.errors import UsageError

FORMAT = 1


class _Kind(BaseModel):
    nodes: list[str]
    machine: Machine


class _Survey(Versioned):
    kinds: list[_Kind]


def render(machines: Mapping[str, Machine]) -> str:
    """Return the file's text. Identical nodes share an entry, since a list of installed packages is long."""
    kinds: dict[Machine, _Kind] = {}
    for name, machine in machines.items():
        kinds.setdefault(machine, _Kind(nodes=[], machine=machine)).nodes.append(name)
    return _Survey(format=FORMAT, kinds=list(kinds.values())).model_dump_json(indent=1) + "\n"


def read(path: Path) -> dict[str, Machine]:
    """Read a survey file, and return its machines by node name in lower case."""
    try:
        text = path.read_text("utf-8-sig")
        if (version := Versioned.model_validate_json(text).format) > FORMAT:
            raise UsageError(f"{path} has format {version}, which needs a newer cluster-setup.")
        kinds = _Survey.model_validate_json(text).kinds
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    except (UnicodeError, ValidationError):
        raise UsageError(f"{path} is incomplete, or is not a file from `cluster-setup survey`.") from None
    return {name.lower(): kind.machine for kind in kinds for name in kind.nodes}
