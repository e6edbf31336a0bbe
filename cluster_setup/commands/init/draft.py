"""The text of a new inventory, in Python or YAML."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent, wrap
from typing import Any

_HEADING = "# Written by `cluster-setup init`, and now yours to edit. The first host is the head.\n"


@dataclass(frozen=True)
class Entry:
    """A host or a group of settings, with the comment above it."""

    comment: str
    values: Mapping[str, Any]
    is_set: bool = True
    """Whether it takes effect. Otherwise it is only a suggestion, and is commented out."""


def render(hosts: Sequence[Entry], settings: Sequence[Entry], python: bool) -> str:
    """Return the text of the inventory. Each host's values must begin with its `name`."""
    host_lines = "".join(line for host in hosts for line in _lines(host, [_host(host.values, python)]))
    blocks = (
        "".join(_lines(entry, [_setting(key, value, python) for key, value in entry.values.items()]))
        for entry in settings
    )
    rest = "\n".join(blocks)
    if not python:
        return f"{_HEADING}\nhosts:\n{indent(host_lines, '  ')}\n{rest}"
    pair = f"[\n{indent(host_lines, '    ')}],\n{{\n{indent(rest, '    ')}}},\n"
    return f"{_HEADING}\ncluster = (\n{indent(pair, '    ')})\n"


def _lines(entry: Entry, lines: Sequence[str]) -> Iterator[str]:
    printable = "".join(each if each.isprintable() else " " for each in entry.comment)
    yield from (f"# {line}\n" for line in wrap(printable, 108, break_long_words=False, break_on_hyphens=False))
    yield from (f"{'' if entry.is_set else '# '}{line}\n" for line in lines)


def _value(value: Any, python: bool) -> str:
    """Return a value as a literal. Text, numbers, lists and mappings become JSON, which is both Python and YAML."""
    return (
        repr(value) if python and (value is None or isinstance(value, bool)) else json.dumps(value, ensure_ascii=False)
    )


def _host(values: Mapping[str, Any], python: bool) -> str:
    settings = {key: value for key, value in values.items() if key != "name"}
    if python:
        return f"({_value(values['name'], True)}, {_value(settings, True)}),"
    return "- {" + ", ".join(_setting(key, value, False) for key, value in values.items()) + "}"


def _setting(key: str, value: Any, python: bool) -> str:
    return f'"{key}": {_value(value, True)},' if python else f"{key}: {_value(value, False)}"
