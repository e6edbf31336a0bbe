"""Markers that say what a setting's text is, as in `Annotated[Line, FREE_TEXT]`.

They serve the checks that run on an inventory as it was typed, before validation. Those know a setting only by its
own key, so a marker holds for every setting of that name, at any depth.
"""

from collections.abc import Iterator, Set
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel

FREE_TEXT = object()
"""Any text, which may have characters such as a full-width colon."""
FILE_PATH = object()
"""A path, on the controller or on a node. It may have such characters too, but no invisible ones."""
NAMES_HOST = object()
"""The name or address of a machine that may be a node. A Python inventory may give a group's list as the value."""


class MarkedSettings(NamedTuple):
    """The names of the settings that have each marker."""

    texts: Set[str] = frozenset()
    paths: Set[str] = frozenset()
    hosts: Set[str] = frozenset()
    by_name: Set[str] = frozenset()
    """Those of `texts` and `paths` that map names of the user's choice to such values."""


UNMARKED = MarkedSettings()


def marked_settings(*models: type[BaseModel]) -> MarkedSettings:
    """Collect the markers in these models, and in the models that they contain."""
    fields = list(_fields(models))

    def having(wanted: object) -> set[str]:
        return {key for key, parts in fields if wanted in parts}

    texts, paths = having(FREE_TEXT), having(FILE_PATH)
    return MarkedSettings(texts, paths, having(NAMES_HOST), by_name=having(dict) & (texts | paths))


def _fields(outermost: tuple[type[BaseModel], ...]) -> Iterator[tuple[str, list[Any]]]:
    """Yield the key of each field, at any depth, with the types and markers in its declaration."""
    models = list(outermost)
    for model in models:  # The list grows as nested models are found.
        for name, field in model.model_fields.items():
            parts = [*field.metadata, *_parts(field.annotation)]
            models += [part for part in parts if hasattr(part, "model_fields") and part not in models]
            yield field.alias or name, parts


def _parts(annotation: Any) -> Iterator[Any]:
    yield get_origin(annotation) or annotation
    for argument in get_args(annotation):
        yield from _parts(argument)
