"""Every relative link leads to a file and a heading that exist, and the README lists every page."""

import re

import pytest

from tests.docs.pages import PAGES, ROOT, prose


def links(page):
    """Yield the file and the anchor, which may be empty, of each relative link and image."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if not re.match(r"\w+:", target):
            path, _, anchor = target.partition("#")
            yield ((ROOT / page).parent / path).resolve() if path else (ROOT / page).resolve(), anchor


def anchors(page):
    """Return the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_were_found():
    found = [link for page in PAGES for link in links(page)]
    assert len(found) > 100 and sum(bool(anchor) for _, anchor in found) > 50


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken = [
        f"{path}#{anchor}" if anchor else str(path)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in links("README.md")}
    assert [page for page in PAGES[1:] if (ROOT / page).resolve() not in linked] == []
