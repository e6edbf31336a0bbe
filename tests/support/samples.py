"""Captures of real tools, which are not ours to ship. They are looked for beside the checkout, or in $SAMPLES."""

import os
from pathlib import Path

import pytest

DIRECTORY = Path(os.environ.get("SAMPLES") or Path(__file__).parents[3] / "shared/samples")


def sample(name):
    if not DIRECTORY.is_dir():
        pytest.skip("the captures of vendors' tools are not here; see docs/testing.md")
    return (DIRECTORY / name).read_text("utf-8")
