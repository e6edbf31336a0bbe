"""The example inventories, with the files that each expects its user to have put beside it."""

import shutil
from pathlib import Path

DIRECTORY = Path(__file__).parents[2] / "inventories"
NAMES = sorted(path.name for path in DIRECTORY.iterdir() if path.is_file() and path.name != "vagrant.py")
_NEEDED = {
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


def copy_example(name, directory):
    """Copy an example into the directory, with empty files in place of those that it names. Return its path."""
    for file in _NEEDED.get(name, ()):
        (directory / file).parent.mkdir(exist_ok=True)
        (directory / file).touch()
    return Path(shutil.copy(DIRECTORY / name, directory))
