"""Write docs/settings.md from the settings models: python docs/generate_settings.py"""

import ast
import inspect
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from cluster_setup.core.inventory.repository import Repository
from cluster_setup.core.inventory.settings import NodeSettings, Partition, Settings, Share, User
from cluster_setup.features.accelerators.vendor_files import VendorFile
from cluster_setup.features.conda.settings import CondaEnv
from cluster_setup.features.conda.steps import Step
from cluster_setup.features.containers.settings import Image
from cluster_setup.features.scow.settings import Scow

PAGE = Path(__file__).with_name("settings.md")

_INTRODUCTION = """\
# Settings

<!-- Generated from cluster_setup/inventory/ by `python docs/generate_settings.py`. Edit the models, not this page. -->

[Inventories](inventory.md) says where settings go, and covers the `ssh_*` settings and `_sudo_password`.
Values are shown as in Python; in YAML, write `null`, `true` and `false`.
"""
_SECTIONS: list[tuple[type[BaseModel], str, str]] = [
    (Settings, "Cluster", "All hosts must agree on these."),
    (NodeSettings, "Node", "These may differ between hosts."),
    (User, "User", "An entry of `users`."),
    (Share, "Share", "An entry of `shares`."),
    (
        CondaEnv,
        "Environment",
        "An entry of `conda_envs`. Its `source`, `variables` and `paths` hold whenever it is activated.",
    ),
    (Step, "Step", "An entry of an environment's `steps`. What it sources and sets holds for the later steps too."),
    (VendorFile, "Installer", "An entry of `accelerator_files`."),
    (Repository, "Repository", "An entry of `repositories`."),
    (Partition, "Partition", "An entry of `slurm_partitions`."),
    (Scow, "Portal", "The value of `scow`."),
    (Image, "Image", "An entry of `container_images`."),
]
_TYPES: dict[Any, str] = {str: "text", int: "integer", bool: "boolean", Path: "path", NoneType: "`None`", Any: "any"}
_TYPES |= {model: f"[{title}](#{title.lower()})" for model, title, _ in _SECTIONS}


def _meanings(model: type[BaseModel]) -> dict[str, str]:
    """The string under each field. pydantic can read these itself, but then does so at every start."""
    ours = [each for each in model.__mro__ if each.__module__.startswith("cluster_setup")]
    return {
        field.target.id: below.value.value
        for each in ours
        for field, below in pairwise(ast.parse(inspect.getsource(each)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def render() -> str:
    lines = [_INTRODUCTION]
    for model, title, summary in _SECTIONS:
        lines += [f"## {title}", "", summary, "", "| Setting | Type | Default | Meaning |", "|---|---|---|---|"]
        lines += [
            f"| `{name}` | {_type(field.annotation)} | {_default(field)} | {' '.join(_meanings(model)[name].split())} |"
            for name, field in model.model_fields.items()
        ]
        lines.append("")
    return "\n".join(lines)


def _type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(arguments[0])
    if origin is Literal:
        return " or ".join(f"`{choice}`" for choice in arguments)
    if origin in (Union, UnionType):
        return " or ".join(map(_type, arguments))
    if origin is tuple:
        return f"list of {_type(arguments[0])}"
    if origin is dict:
        return "mapping" if arguments[1] is Any else f"mapping to {_type(arguments[1])}"
    return _TYPES[annotation]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, "", (), {}):
        return ""
    return f"`{_written(field.default)!r}`".replace("'", '"')


def _written(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_defaults=True)
    if isinstance(value, dict):
        return {key: _written(entry) for key, entry in value.items()}
    return list(value) if isinstance(value, tuple) else value


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
