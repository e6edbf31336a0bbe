"""Encodes Debian versions so that libsolv, comparing them by rpm's rules, orders them as dpkg does.

No library does this for us. libsolv's wheel (0.7.39) refuses `DISTTYPE_DEB`, and by rpm's rules 1.0+1 equals 1.0.1.
python-debian (GPL) and debian-inspector compare two versions, but libsolv's solver cannot call them.
"""

import re
from collections.abc import Iterator

_END = 1


def sortable(version: str) -> str:
    """Return the version as a series of numbers with dots between them. deb-version(7) defines the order."""
    epoch, _, rest = version.partition(":") if ":" in version else ("0", "", version)
    upstream, _, revision = rest.rpartition("-") if "-" in rest else (rest, "", "")
    return ".".join(str(number) for part in (epoch, upstream, revision) for number in _numbers(part))


def _numbers(part: str) -> Iterator[int]:
    """Encode an epoch, upstream version or revision, in which runs of other characters and of digits alternate."""
    for text, digits in re.findall(r"(?a)(?=.)(\D*)(\d*)", part or "0"):
        yield from map(_rank, text)
        yield from (_END, int(digits or 0))
    yield _END


def _rank(character: str) -> int:
    """Return a character's place in dpkg's order: a tilde, then the end of the text, then letters, then the rest."""
    return 0 if character == "~" else ord(character) + (0 if character.isalpha() else 256)
