"""Write docs/settings.md from the settings models: python docs/generate_settings.py"""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from cluster_setup.core.inventory.schema import schema_of
from cluster_setup.features import all_features

PAGE = Path(__file__).with_name("settings.md")

_INTRODUCTION = """\
# Settings

<!-- Generated from the settings models by `python docs/generate_settings.py`. Edit the models, not this page. -->

[Inventories](reference/inventory.md) says where settings go, and covers the `ssh_*` settings and `_sudo_password`.
Values are shown as in Python; in YAML, write `null`, `true` and `false`.
"""
_TYPES: dict[Any, str] = {str: "text", int: "integer", bool: "boolean", Path: "path", NoneType: "`None`", Any: "any"}


def _meanings(model: type[BaseModel]) -> dict[str, str]:
    """Return each field's docstring. pydantic can read these itself, but then does so at every start."""
    ours = [
        each for each in model.__mro__ if each.__module__.startswith("cluster_setup") and inspect.get_annotations(each)
    ]
    return {
        field.target.id: below.value.value
        for each in ours
        for field, below in pairwise(ast.parse(inspect.getsource(each)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def render() -> str:
    schema = schema_of(all_features())
    lines = [_INTRODUCTION]
    lines += _section("Cluster", "All hosts must agree on these.", schema.settings)
    lines += _section("Node", "These may differ between hosts.", schema.node_settings)
    nested = (model for flat in (schema.settings, schema.node_settings) for model in _models_within(flat))
    for model in dict.fromkeys(nested):
        lines += _section(_title(model), " ".join(model.__doc__.split()), model)
    return "\n".join(lines)


def _section(title: str, summary: str, model: type[BaseModel]) -> list[str]:
    meanings = _meanings(model)
    rows = (
        f"| `{name}` | {_type(field.annotation)} | {_default(field)} | {' '.join(meanings[name].split())} |"
        for name, field in model.model_fields.items()
    )
    return [f"## {title}", "", summary, "", "| Setting | Type | Default | Meaning |", "|---|---|---|---|", *rows, ""]


def _is_model(annotation: Any) -> bool:
    return not get_origin(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _models_within(annotation: Any) -> Iterator[type[BaseModel]]:
    fields = annotation.model_fields.values() if _is_model(annotation) else ()
    for inner in (*get_args(annotation), *(field.annotation for field in fields)):
        yield from [inner] if _is_model(inner) else []
        yield from _models_within(inner)


def _title(model: type[BaseModel]) -> str:
    return model.model_config.get("title") or model.__name__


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
    if _is_model(annotation):
        return f"[{_title(annotation)}](#{_title(annotation).lower()})"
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
