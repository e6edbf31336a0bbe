"""Every example loads, and the settings reference is what the models say."""

import re
import runpy
import shutil
import textwrap
from pathlib import Path

import pytest

from cluster_setup.inventory import load, validate

ROOT = Path(__file__).parents[2]
FILES = [path for path in sorted((ROOT / "inventories").iterdir()) if path.is_file() and path.name != "vagrant.py"]
PAGES = ("README.md", "docs/inventory.md", "docs/accelerators.md", "docs/frameworks.md")
# What each example expects its user to have put beside it.
NEEDED = {
    "fairscale_dtk.py": [
        "files/DTK-25.04.1-Ubuntu22.04-x86_64.tar.gz",
        "files/torch-2.5.1+das.opt1.dtk25041-cp310-cp310-manylinux_2_28_x86_64.whl",
        "files/fastpt-2.1.0+das.dtk25041-py3-none-any.whl",
        "files/fairscale-0.4.9+das.dtk25041-cp310-cp310-manylinux_2_28_x86_64.whl",
        "fairscale/setup.py",
    ],
    "deepspeed_dtk.yml": [
        "files/DTK-23.04-CentOS7.6-x86_64.tar.gz",
        "files/torch-1.13.1+dtk2304-cp38-cp38-manylinux2014_x86_64.whl",
    ],
    "ascend_torch.yml": [
        "files/Ascend-hdk-910b-npu-driver_25.5.0_linux-aarch64.run",
        "files/Ascend-hdk-910b-npu-firmware_7.8.0.5.216.run",
        "files/Ascend-cann-toolkit_8.5.0_linux-aarch64.run",
        "files/Ascend-cann-910b-ops_8.5.0_linux-aarch64.run",
    ],
    "ascend_tensorflow.yml": [
        "files/tensorflow-2.6.5-cp37-cp37m-manylinux2014_aarch64.whl",
        "files/npu_device-2.6.5-py3-none-manylinux2014_aarch64.whl",
    ],
}


def blocks(page):
    """The page's Python and YAML blocks, less those that are programs or an environment.yml."""
    found = re.findall(r"^ *```(python|ya?ml)\n(.*?)^ *```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    return [
        pytest.param(".py" if language == "python" else ".yml", text, id=f"{page}-{number}")
        for number, (language, text) in enumerate(found, 1)
        if page == "docs/inventory.md" or re.search(r"^ *(hosts:|\w+ = [(\[])", text, re.M)
    ]


def read(path):
    source = load(str(path))
    return validate(source.build(), source.name, source.directory)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SUDO_PASSWORD", "example")


def test_examples_were_found():
    assert {path.name for path in FILES} >= {"minimal.py", "cluster.yml", "full.py"}
    assert {block.values[0] for block in blocks("docs/inventory.md")} == {".py", ".yml"}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_example_file_loads(path, tmp_path):
    copy = shutil.copytree(path.parent, tmp_path / "inventories")
    for name in NEEDED.get(path.name, ()):
        (copy / name).parent.mkdir(exist_ok=True)
        (copy / name).touch()
    assert len(read(copy / path.name).nodes) >= 2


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
