"""Every example loads, and the settings reference is what the models say."""

import re
import runpy
import textwrap
from pathlib import Path

import pytest

from cluster_setup.commands.driver.start import load_inventory
from tests.support import examples

ROOT = Path(__file__).parents[2]
PAGES = ("README.md", "docs/inventory.md", "docs/accelerators.md", "docs/frameworks.md")


def blocks(page):
    """The page's Python and YAML blocks, less those that are programs or an environment.yml."""
    found = re.findall(r"^ *```(python|ya?ml)\n(.*?)^ *```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    return [
        pytest.param(".py" if language == "python" else ".yml", text, id=f"{page}-{number}")
        for number, (language, text) in enumerate(found, 1)
        if page == "docs/inventory.md" or re.search(r"^ *(hosts:|\w+ = [(\[])", text, re.M)
    ]


def read(path):
    source = load_inventory(str(path))
    return source.read()[1]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SUDO_PASSWORD", "example")


def test_examples_were_found():
    assert set(examples.NAMES) >= {"minimal.py", "cluster.yml", "full.py"}
    assert {block.values[0] for block in blocks("docs/inventory.md")} == {".py", ".yml"}


@pytest.mark.parametrize("name", examples.NAMES)
def test_example_file_loads(name, tmp_path):
    assert len(read(examples.copy_example(name, tmp_path)).nodes) >= 2


@pytest.mark.parametrize(("suffix", "text"), [block for page in PAGES for block in blocks(page)])
def test_example_block_loads(tmp_path, suffix, text):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/id_ed25519").touch()
    path = tmp_path / f"inventory{suffix}"
    path.write_text(textwrap.dedent(text), "utf-8")
    assert read(path).nodes


def test_settings_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs/generate_settings.py"))
    page = generator["render"]()
    assert "| None |" not in page, "a setting has no docstring"
    assert generator["PAGE"].read_text("utf-8") == page, "run: python docs/generate_settings.py"
