"""Describes an rpm file in the lines in which the survey describes an installed package.

rpmfile reads the header, since libsolv's wheel (0.7.39) has no `Repo.add_rpm`.
"""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rpmfile.errors import RPMError  # type: ignore[import-untyped]
from rpmfile.headers import get_headers  # type: ignore[import-untyped]

from cluster_setup.core.errors import ClusterSetupError

# rpmfile's names for the tags that list the names of each kind of relation.
_NAME_TAGS = {"provide": "provides", "require": "requirename", "conflict": "conflictname", "obsolete": "obsoletes"}
_OPERATORS = {2: "<", 4: ">", 8: "="}


def describe(path: Path) -> list[str]:
    """Return a line for the package, and one for each of its relations and files."""
    try:
        with path.open("rb") as file:
            return list(_lines(get_headers(file)[1]))
    except (OSError, RPMError, AssertionError, LookupError, TypeError, ValueError, struct.error):
        raise ClusterSetupError(f"slurm_packages: {path} cannot be read as an rpm file.") from None


def _lines(header: Mapping[str, Any]) -> Iterator[str]:
    def values(tag: str) -> list[Any]:
        found = header.get(tag, ())
        items = found if isinstance(found, list | tuple) else [found]  # rpmfile unwraps a list of one number.
        return [item.decode(errors="replace") if isinstance(item, bytes) else item for item in items]

    (name,), (version,), (release,), (architecture,) = map(values, ("name", "version", "release", "arch"))
    yield f"package {name} {header.get('serial', 0)}:{version}-{release} {architecture}"  # `serial` is the epoch.
    for kind, tag in _NAME_TAGS.items():
        for name, flags, version in zip(values(tag), values(f"{kind}flags"), values(f"{kind}version"), strict=True):
            yield f"{kind} {name} {''.join(sign for bit, sign in _OPERATORS.items() if flags & bit)} {version}"
    directories = values("dirnames")
    for index, name in zip(values("dirindexes"), values("basenames"), strict=True):
        yield f"file {directories[index]}{name}"
