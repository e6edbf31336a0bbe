"""libsolv's wheel orders versions only as rpm does. So it gets numbers that rpm orders as dpkg does the versions."""

import re
from collections.abc import Iterator

_END = 1


def sortable(version: str) -> str:
    """See deb-version(7)."""
    epoch, _, rest = version.partition(":") if ":" in version else ("0", "", version)
    upstream, _, revision = rest.rpartition("-") if "-" in rest else (rest, "", "")
    return ".".join(str(number) for part in (epoch, upstream, revision) for number in _numbers(part))


def _numbers(part: str) -> Iterator[int]:
    for text, digits in re.findall(r"(?a)(?=.)(\D*)(\d*)", part or "0"):
        yield from map(_rank, text)
        yield from (_END, int(digits or 0))
    yield _END


def _rank(character: str) -> int:
    """A tilde comes before even the end of a text, and letters come before other signs."""
    return 0 if character == "~" else ord(character) + (0 if character.isalpha() else 256)
