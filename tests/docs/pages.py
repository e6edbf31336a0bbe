"""The Markdown pages, and their parts."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.M | re.S)


def blocks(page, *languages):
    """Return the language and the text of each of the page's code blocks in these languages."""
    found = _BLOCK.findall((ROOT / page).read_text("utf-8"))
    return [(language, textwrap.dedent(text)) for language, text in found if language in languages]


def prose(page):
    """Return the page without its code blocks."""
    return _BLOCK.sub("", (ROOT / page).read_text("utf-8"))
