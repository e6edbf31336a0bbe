"""The bash that sets an environment's or a step's variables."""

import shlex
from collections.abc import Iterator
from posixpath import join as under

from cluster_setup.core.resources.variables import prepend
from cluster_setup.core.shell import Shell, sh
from cluster_setup.features.conda.steps import Variables


def scripts(given: Variables, env: str) -> list[list[str]]:
    """Return each script of `source` as its path and arguments. A relative path is inside `env`."""
    return [[under(env, script), *arguments] for script, *arguments in map(shlex.split, given.source)]


def bash_lines(given: Variables, env: str) -> Iterator[Shell]:
    """Yield the lines that source the scripts, export the variables and extend the paths."""
    yield from (sh(". {script}", script=script) for script in scripts(given, env))
    yield from (sh("export {name}={value}", name=name, value=value) for name, value in given.variables.items())
    for name, entries in given.paths.items():
        if entries:
            yield prepend(name, *(under(env, entry) for entry in entries))
