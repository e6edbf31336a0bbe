"""Names and numbers in messages: lists of nodes as ranges, suggestions for a misspelt name, and plurals."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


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


def first_few(items: Sequence[str], most: int) -> str:
    """Join at most so many items, and count the rest: "a, b and 3 more"."""
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return "; did you mean NAME?" for the known name that is closest to `word`, or "" if none is close."""
    word, known = word.strip().lower(), list(known)
    close = [name for name in known if name == f"ssh_{word}"] or get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 node" or "2 nodes"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
