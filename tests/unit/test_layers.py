"""Imports point down the table in docs/architecture.md."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "cluster_setup"
LAYERS = re.findall(r"(?m)^\| `(\w+)(?:\.py)?` \|", (ROOT / "docs/architecture.md").read_text("utf-8"))


def statements(parent):
    """Several times quicker than `ast.walk`, which visits every expression too."""
    for field in ("body", "orelse", "handlers", "finalbody", "cases"):
        for node in getattr(parent, field, ()):
            yield node
            yield from statements(node)


def imported(source, package):
    for node in statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def upward(path, source):
    """A module at the top level that the table does not list, such as results.py, lies below all of it."""
    own = path.parts[0].removesuffix(".py")
    above = LAYERS[: LAYERS.index(own)] if own in LAYERS else LAYERS
    names = imported(source, ".".join(["cluster_setup", *path.parent.parts]))
    return [name for name in names if name.startswith("cluster_setup.") and name.split(".")[1] in above]


def test_the_table_has_every_package_and_nothing_that_is_gone():
    packages = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert packages and packages <= set(LAYERS) <= packages | {path.stem for path in PACKAGE.glob("*.py")}


def test_no_import_points_up():
    paths = [path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py") if path.name != "__main__.py"]
    found = [f"{path} imports {name}" for path in paths for name in upward(path, (PACKAGE / path).read_bytes())]
    assert paths and found == []


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        ("engine/a.py", "from cluster_setup.stages import STAGES", ["cluster_setup.stages.STAGES"]),
        ("engine/a.py", "from cluster_setup import stages, errors", ["cluster_setup.stages"]),
        ("engine/a.py", "def late():\n    import cluster_setup.cli.run", ["cluster_setup.cli.run"]),
        ("engine/a.py", "from ..survey import Facts", ["cluster_setup.survey.Facts"]),
        ("results.py", "from cluster_setup.inventory import Node", ["cluster_setup.inventory.Node"]),
        ("stages/a.py", "from cluster_setup.engine import Script\nfrom . import conda", []),
    ],
)
def test_every_way_of_importing_is_seen(path, source, expected):
    assert upward(Path(path), source) == expected
