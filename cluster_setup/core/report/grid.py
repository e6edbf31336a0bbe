"""The node-by-check grid, for any kind of output."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cluster_setup.core.names import fold
from cluster_setup.core.results import Cell

SIGNS = {"passed": "✓", "failed": "✗", "warning": "!", "skipped": "-"}
_MAX_UNGROUPED_ROWS = 16


@dataclass(frozen=True)
class Grid:
    checks: list[str]
    rows: dict[str, list[Cell]]
    """By node. In a large cluster, nodes with the same results share a row."""
    skips: dict[str, str]
    """For each reason to skip, what was skipped."""


def grid(cells: Sequence[Cell]) -> Grid:
    """Arrange the results of the checks by node, and summarise those that were skipped."""
    by_node, skipped = defaultdict(list), defaultdict(list)
    for cell in cells:
        by_node[cell.node].append(cell)
        if cell.status == "skipped":
            skipped[cell.reason].append(cell)
    groups = defaultdict(list)
    for node, row in by_node.items():
        groups[tuple(cell.status for cell in row) if len(by_node) > _MAX_UNGROUPED_ROWS else node].append(node)
    return Grid(
        list(dict.fromkeys(cell.check for cell in cells)),
        {fold(nodes): by_node[nodes[0]] for nodes in groups.values()},
        {reason: _describe_skipped(group) for reason, group in skipped.items()},
    )


def _describe_skipped(cells: list[Cell]) -> str:
    checks = list(dict.fromkeys(cell.check for cell in cells))
    named = ", ".join(checks) if len(checks) < 6 else f"{len(checks)} checks"
    return f"{named} on {fold(dict.fromkeys(cell.node for cell in cells))}"
