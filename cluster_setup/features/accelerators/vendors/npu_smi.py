"""The table that `npu-smi info` prints. It is read by its headings, since columns and widths vary with the chip."""

import re
from typing import NamedTuple


class Chip(NamedTuple):
    card: int
    """The NPU ID, which is not an index."""
    number: int
    """The chip's index on its card."""
    id: int
    """The physical ID, as far as the table tells it."""
    name: str
    health: str
    bus: str


def _tables(text: str) -> tuple[list[list[str]], list[list[str]]]:
    """Split the output into the table of chips and that of processes, each as rows of cells, heading first."""
    rows = [line.strip().strip("|").split("|") for line in text.splitlines() if re.match(r"\s*\|(?![=-])", line)]
    cells = [[cell.strip() for cell in row] for row in rows]
    start = next((index for index, row in enumerate(cells) if "Health" in row), len(cells))
    end = next((index for index, row in enumerate(cells) if "Process id" in row), len(cells))
    return cells[start:end], cells[end:]


def chips(text: str) -> list[Chip]:
    """Return the chips in the table, or [] unless every row is understood and the table has its closing line."""
    rows = _tables(text)[0]
    if len(rows) < 4 or len(rows) % 2 or re.findall(r"(?m)^\s*([|+])", text)[-1] != "+":
        return []
    column = rows[0].index("Health")
    has_id = bool(re.search(r"Phy-ID|Device", " ".join(rows[1][:column])))
    found = []
    for upper, lower in zip(rows[2::2], rows[3::2], strict=True):
        card = re.fullmatch(r"(\d+)\s+(\S.*)", " ".join(upper[:column]))
        numbers = " ".join(lower[:column]).split()
        if not card or len(upper) <= column or not all(map(str.isdigit, numbers)) or (has_id and len(numbers) != 2):
            return []
        id = numbers[1] if has_id else card[1]
        number, bus = int(numbers[0]) if numbers else 0, "".join(lower[column : column + 1])
        found.append(Chip(int(card[1]), number, int(id), card[2], upper[column], bus))
    return found


def processes(text: str) -> list[str]:
    heading, *rows = _tables(text)[1] or [[]]
    listed = (dict(zip(heading, row, strict=True)) for row in rows if len(row) == len(heading))
    return [f"{row.get('Process name') or 'a process'} (PID {row['Process id']})" for row in listed]
