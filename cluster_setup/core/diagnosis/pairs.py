"""Which pairs of nodes to try, and whom to blame when nodes disagree or pairs fail."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

V = TypeVar("V", bound=Hashable)

ALL_PAIRS_UP_TO = 8


class Pair(NamedTuple):
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source} → {self.target}"


def rounds(nodes: Sequence[str], all_pairs: bool = False) -> list[list[Pair]]:
    """Return rounds of pairs, in each of which every node is a source once and a target once.

    Unless `all_pairs` is set, a large cluster gets only four rounds, with near and far partners.
    """
    size = len(nodes)
    shifts = [1, size - 1, size // 2, size // 3]
    if all_pairs or size <= ALL_PAIRS_UP_TO:
        shifts += range(size)
    return [
        [Pair(node, nodes[(index + shift) % size]) for index, node in enumerate(nodes)]
        for shift in dict.fromkeys(shifts)
        if 0 < shift < size
    ]


def culprits(
    failed: Collection[Pair], tried: Collection[Pair], suspects: Collection[str] = ()
) -> Iterator[tuple[tuple[str, ...], list[Pair]]]:
    """Explain the failed pairs by few nodes: yield each node, or else both ends of a link, with its pairs.

    A node is to blame if all that it sent failed, or all that it was sent. `suspects` look guilty for other reasons.
    """
    nodes = tuple(dict.fromkeys(node for pair in tried for node in pair))
    remaining = [pair for pair in tried if pair in failed]
    if len(nodes) > 2 and len(remaining) == len(tried) and not suspects:
        yield nodes, remaining
        return
    passed = [pair for pair in tried if pair not in failed]
    sends, receives = {pair.source for pair in passed}, {pair.target for pair in passed}
    while remaining:
        sent, received = Counter(pair.source for pair in remaining), Counter(pair.target for pair in remaining)
        scores = {
            node: (sent[node] + received[node], node in suspects, received[node])
            for node in nodes
            if (sent[node] and node not in sends)
            or (received[node] and node not in receives)
            or (node in suspects and sent[node] + received[node])
        }
        highest = max(scores.values(), default=None)
        best = [node for node in scores if scores[node] == highest]
        if not best or (len(nodes) == len(best) == 2):
            blamed = tuple(node for node in nodes if node in remaining[0])
            explained = [pair for pair in remaining if set(pair) == set(blamed)]
        else:
            blamed, explained = (best[0],), [pair for pair in remaining if best[0] in pair]
        yield blamed, explained
        settled = set(explained)
        remaining = [pair for pair in remaining if pair not in settled]


def common_nodes(pairs: Collection[Pair]) -> set[str]:
    """Return the nodes that take part in every one of the pairs."""
    return set.intersection(*map(set, pairs))


def outliers(values: Mapping[str, V]) -> tuple[str, list[str]]:
    """Return a node of the majority, and the nodes that differ from it. In a tie, the first node is right."""
    votes = Counter(values.values())
    usual = max(values, key=lambda node: votes[values[node]])
    return usual, [node for node, value in values.items() if value != values[usual]]


def summary(errors: Mapping[Pair, str], pairs: Sequence[Pair], most: int = 4) -> str:
    """Return the errors of the first `most` pairs, one on each line, and the number of the rest."""
    lines = [f"{pair}: {errors[pair]}" for pair in pairs[:most]]
    return "\n".join(lines + ([f"and {len(pairs) - most} more"] if len(pairs) > most else []))
