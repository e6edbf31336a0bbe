"""Host ranges, as Slurm writes them: `node[01-16]`, `rack[1-2]-n[1,3,5-8]`."""

import re
from itertools import product
from math import prod

MAX_NODES = 10_000


def expand(pattern: str) -> list[str]:
    parts = re.split(r"\[([^\[\]]*)\]", pattern.strip())
    if any("[" in text or "]" in text for text in parts[::2]):
        raise ValueError("a range needs one [ and one ], as in node[01-16]")
    choices = [_numbers(part) if index % 2 else [part] for index, part in enumerate(parts)]
    _limit(prod(map(len, choices)))
    return ["".join(pieces) for pieces in product(*choices)]


def _numbers(spans: str) -> list[str]:
    numbers: list[str] = []
    for span in spans.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", span)
        if not match:
            raise ValueError(f"[{spans}] is not a range such as [01-16] or [1,3,5-8]")
        first, last = int(match[1]), int(match[2] or match[1])
        if first > last:
            raise ValueError(f"the range [{spans}] runs backwards")
        _limit(len(numbers) + last - first + 1)
        numbers += [str(number).zfill(len(match[1])) for number in range(first, last + 1)]
    return numbers


def _limit(count: int) -> None:
    if count > MAX_NODES:
        raise ValueError(f"a range may name at most {MAX_NODES} nodes")
