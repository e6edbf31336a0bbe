"""Captures of real tools, which are not ours to ship. They are looked for beside the checkout, or in $SAMPLES."""

import os
from pathlib import Path

import pytest

DIRECTORY = Path(os.environ.get("SAMPLES") or Path(__file__).parents[3] / "shared/samples")
_MISSING = "the captures of vendors' tools are not here; see docs/testing.md"

needs_samples = pytest.mark.skipif(not DIRECTORY.is_dir(), reason=_MISSING)
"""For a module whose tests build on one another, so that none runs after the first has been skipped."""


def sample(name):
    if not DIRECTORY.is_dir():
        pytest.skip(_MISSING)
    return (DIRECTORY / name).read_text("utf-8")
