"""Stand-ins for vendors' hardware and installers, in the real formats. Their tools replay captures of real ones."""

import re
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from cluster_setup.lab.host import require_tools
from tests.support.samples import sample

HERE = Path(__file__).parent
STATE = "/var/lib/stand-in"
"""On a node: `table` is what the vendor's tool prints, `status` what it exits with, and `log` what was installed."""


def library(path):
    subprocess.run(["gcc", "-shared", "-x", "c", "-o", path, "-"], input=b"int stand_in;", check=True)


def ascend_table(capture, chips=None):
    """With no processes in it."""
    lines = sample(f"ascend/npu-smi-info_{capture}.txt").splitlines()
    end = next(index for index, line in enumerate(lines) if "Process id" in line) - 1
    return "\n".join(lines[: end if chips is None else 6 + 3 * chips]) + "\n"


def ascend_installer(directory, name):
    """A makeself archive, which is the part and version that its name says."""
    require_tools({"makeself": "makeself", "gcc": "gcc"})
    part, version = re.search(r"(driver|firmware|toolkit|kernels|ops|nnal)[^_]*_(.+?)(_linux|\.run)", name).groups()[:2]
    with TemporaryDirectory() as payload:
        for file in ("ascend-install", "npu-smi", "hccn_tool"):
            shutil.copy(HERE / file, payload)
        library(f"{payload}/libascendcl.so")
        # As Huawei's does, its header passes on the options that it does not know.
        header = Path(payload, "header.sh")
        stock = Path("/usr/share/makeself/makeself-header.sh").read_text()
        own = '    --quiet) scriptargs="\\$scriptargs \\$1"; quiet=y; noprogress=y; shift ;;\n'
        own += '    --full | --upgrade | --install*) scriptargs="\\$scriptargs \\$1"; shift ;;\n'
        header.write_text(stock.replace("    -h | --help)\n", f"{own}    -h | --help)\n", 1))
        command = ["makeself", "--quiet", "--header", header, payload, directory / name, name]
        subprocess.run([*command, "./ascend-install", part, version], check=True, capture_output=True)
    return str(directory / name)


def dtk(directory, version):
    path = directory / f"DTK-{version}-Ubuntu22.04-x86_64.tar.gz"
    with TemporaryDirectory() as root, tarfile.open(path, "w:gz") as archive:
        Path(root).chmod(0o755)
        Path(root, "lib").mkdir()
        library(f"{root}/lib/libgalaxyhip.so")
        Path(root, ".dtk_version").write_text(f"DTK-{version}\n")
        Path(root, "env.sh").write_text(
            'root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P); echo "DTK is at $root"\n'
            "export CMAKE_PREFIX_PATH=$root:$CMAKE_PREFIX_PATH LD_LIBRARY_PATH=$root/lib:$LD_LIBRARY_PATH\n"
        )
        archive.add(root, f"dtk-{version}")
    return str(path)


def wheel(directory, name, version, source="", requires=(), platform="any"):
    path = directory / f"{name}-{version}-py3-none-{platform}.whl"
    metadata = [
        f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}",
        *(f"Requires-Dist: {each}" for each in requires),
    ]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}/__init__.py", f"__version__ = {version!r}\n{source}")
        info = f"{name}-{version}.dist-info"
        archive.writestr(f"{info}/METADATA", "\n".join(metadata) + "\n")
        archive.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-{platform}\n")
        archive.writestr(f"{info}/RECORD", "")
    return path
