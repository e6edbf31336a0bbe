"""Divide one script's output into named parts.

Whole scripts are told apart by a batch, whose random mark no output can forge.
"""

from cluster_setup.core.shell.builder import sh

SECTION = sh(r"""section() { printf '\036%s=' "$1"; }""")
"""Defines `section NAME`, which starts a part. The mark is ASCII's record separator, which no tool prints."""


def sections(output: str) -> dict[str, str]:
    """Return the text of each part, by name."""
    return {name: text for name, _, text in (part.partition("=") for part in output.split("\036")[1:])}
