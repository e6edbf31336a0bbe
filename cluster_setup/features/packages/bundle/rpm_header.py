"""What an rpm file says of itself, in the lines in which a node describes an installed package."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from cluster_setup.core.errors import ClusterSetupError

_LEAD = 96
_MAGIC = b"\x8e\xad\xe8"
_INT32, _TEXTS = 4, (6, 8)
_NAME, _VERSION, _RELEASE, _EPOCH, _ARCH = 1000, 1001, 1002, 1003, 1022
_DIRECTORY_OF, _BASE_NAMES, _DIRECTORIES = 1116, 1117, 1118
# The tags of names, flags and versions.
_RELATIONS = {
    "provide": (1047, 1112, 1113),
    "require": (1049, 1048, 1050),
    "conflict": (1054, 1053, 1055),
    "obsolete": (1090, 1114, 1115),
}
_SIGNS = {2: "<", 4: ">", 8: "="}


def describe(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            file.seek(_LEAD)
            _header(file)  # The signatures, which are padded to eight bytes.
            file.read(-file.tell() % 8)
            return list(_lines(_header(file)))
    except (OSError, ValueError, LookupError, struct.error):
        raise ClusterSetupError(f"slurm_packages: {path} cannot be read as an rpm file.") from None


def _header(file: IO[bytes]) -> dict[int, list[Any]]:
    magic, entries, size = struct.unpack(">3s5xII", file.read(16))
    if magic != _MAGIC:
        raise ValueError
    index, store = file.read(16 * entries), file.read(size)
    tags: dict[int, list[Any]] = {}
    for tag, kind, offset, count in struct.iter_unpack(">4I", index):
        if kind == _INT32:
            tags[tag] = list(struct.unpack_from(f">{count}I", store, offset))
        elif kind in _TEXTS:
            tags[tag] = [text.decode(errors="replace") for text in store[offset:].split(b"\0", count)[:count]]
    return tags


def _lines(tags: dict[int, list[Any]]) -> Iterator[str]:
    version = f"{tags.get(_EPOCH, [0])[0]}:{tags[_VERSION][0]}-{tags[_RELEASE][0]}"
    yield f"package {tags[_NAME][0]} {version} {tags[_ARCH][0]}"
    for kind, columns in _RELATIONS.items():
        for name, flags, version in zip(*(tags.get(tag, ()) for tag in columns), strict=True):
            yield f"{kind} {name} {''.join(sign for bit, sign in _SIGNS.items() if flags & bit)} {version}"
    for directory, name in zip(tags.get(_DIRECTORY_OF, ()), tags.get(_BASE_NAMES, ()), strict=True):
        yield f"file {tags[_DIRECTORIES][directory]}{name}"
