"""Build shell text in which every value is quoted, unless it is shell text itself."""

import re
import shlex
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import TypeAlias

# Matches {name}, but not the braces of ${variable}, of rpm's and curl's %{field}, or of a { group; }.
PLACEHOLDER = re.compile(r"(?<![$%])\{([a-z_][a-z0-9_]*)\}")


class Shell(str):
    """Text that a shell may run. Adding to it or formatting it gives a plain `str`, which no node accepts."""

    __slots__ = ()

    @property
    def quoted(self) -> "Shell":
        """The text as one word, such as the argument of `sh -c` or `trap`."""
        return words(str(self))


Value: TypeAlias = "str | int | PurePath | Iterable[Value]"


def words(*values: Value) -> Shell:
    """Quote each value as one word, and each item of a list as a word of its own. `Shell` is left as it is."""
    return Shell(" ".join(map(_word, values)))


def sh(template: str, /, **values: Value) -> Shell:
    """Replace each `{name}` in a literal template with `words(value)`. All other braces are the shell's own.

    A placeholder must stand outside quotation marks, since a value brings its own: write `"$home"/{name}`.
    """
    return Shell(PLACEHOLDER.sub(lambda match: _word(values[match[1]]), template))


def lines(*commands: Shell) -> Shell:
    """Put the commands one below the other, leaving out those that are empty."""
    return Shell("\n".join(filter(None, commands)))


def sh_file(module: str, name: str, /, **values: Value) -> Shell:
    """Load `node/NAME` from the package of `module`, which is the caller's `__name__`.

    Each value becomes a variable of the script; a list has an item on each line. `Shell` becomes a function.
    """
    return lines(*(_definition(key, value) for key, value in values.items()), _body(module, name))


def keep_going(text: Shell) -> Shell:
    """Wrap `text` so that it runs on after a command fails. Use it to gather evidence, never to change a node.

    It runs in a subshell, so that what follows stops on errors again. Its status is that of its last command.
    """
    return sh("(set +e +o pipefail\n{text}\n)", text=text)


def _word(value: Value) -> str:
    if isinstance(value, Shell):
        return value
    if isinstance(value, str | int | PurePath):
        return shlex.quote(str(value))
    return words(*value)


def _definition(name: str, value: Value) -> Shell:
    if isinstance(value, Shell):
        return Shell(f"{name}() {{\n{value or ':'}\n}}")
    if isinstance(value, bool):
        return Shell(f"{name}={'yes' if value else ''}")
    text = str(value) if isinstance(value, str | int | PurePath) else "\n".join(map(str, value))
    return Shell(f"{name}={shlex.quote(text)}")


@cache
def _body(module: str, name: str) -> Shell:
    """Read the script without its opening comment, which no node needs."""
    text = files(module.rpartition(".")[0]).joinpath(f"node/{name}").read_text("utf-8")
    return Shell(re.sub(r"\A(#.*\n|\n)+", "", text).rstrip())
