"""Lists of node names, shortened to ranges for messages."""

import re
from collections.abc import Iterable


def fold(names: Iterable[str]) -> str:
    """Join the names, with consecutive ones as a range: n1, n2, n3, gpu7 becomes `n[1-3], gpu7`."""
    parts = [re.fullmatch(r"(.*?)(\d*)", name).groups() for name in names]  # type: ignore[union-attr]
    runs: list[list[tuple[str, ...]]] = []
    for part in parts:
        prefix, number = runs[-1][-1] if runs else ("", "")
        if number and part == (prefix, str(int(number) + 1).zfill(len(number))):
            runs[-1].append(part)
        else:
            runs.append([part])
    return ", ".join(
        f"{run[0][0]}[{run[0][1]}-{run[-1][1]}]" if len(run) > 2 else ", ".join(map("".join, run)) for run in runs
    )
