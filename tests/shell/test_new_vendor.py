"""A vendor is added by one module and one entry in `ACCELERATORS`. The test edits a copy of the project."""

import json
import shutil
import subprocess
import sys

from tests.support.rig import ROOT

_ACME = r"""
from cluster_setup.core.shell import sh
from cluster_setup.features.accelerators.accelerator import Accelerator


class Acme(Accelerator):
    name = "acme"
    pci_vendor = "ac3e"
    tool = "acme-list"
    tool_dirs = ("/opt/acme/bin",)
    tool_library_dirs = ("/opt/acme/lib",)
    signs = device_files = (sh("/dev/acme[0-9]*"),)
    busy_files = ("/dev/acme[0-9]*",)
    daemons = sh("acmed*")
    questions = {"devices": sh("acme-list --all")}
    installer_names = {"toolkit": r"acme-sdk-(?P<version>[\d.]+)-(?P<machine>x86_64|aarch64)\.run"}


ACME = Acme()
"""
_TRY_ACME = """
import json
from cluster_setup.features.accelerators.settings import AcceleratorNodeSettings
from cluster_setup.features.accelerators.survey import stack_script
installer = {"source": "https://example.org/acme-sdk-1.2-aarch64.run", "sha256": "a" * 64}
settings = AcceleratorNodeSettings(accelerator="Acme", accelerator_files=[installer])
print(json.dumps([settings.accelerator, settings.accelerator_files[0].kind, stack_script(settings).text]))
"""


def test_a_new_vendor_is_in_the_setting_the_installers_and_the_survey(tmp_path):
    shutil.copytree(ROOT / "cluster_setup", tmp_path / "cluster_setup", ignore=shutil.ignore_patterns("__pycache__"))
    vendors = tmp_path / "cluster_setup/features/accelerators/vendors"
    (vendors / "acme.py").write_text(_ACME)
    listing = vendors / "__init__.py"
    entry = "from cluster_setup.features.accelerators.vendors.acme import ACME\nACCELERATORS = (ACME, "
    listing.write_text(listing.read_text().replace("ACCELERATORS = (", entry))

    # Python finds the copy first, since it is in the working directory.
    done = subprocess.run([sys.executable, "-c", _TRY_ACME], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    name, kind, script = json.loads(done.stdout)
    assert (name, kind) == ("acme", ["acme", "toolkit", "1.2", "aarch64"])
    for text in ("0xac3e", "acme-list --all", "/opt/acme/bin:", "/opt/acme/lib:"):
        assert text in script
    assert "-lname '/dev/acme[0-9]*'" in script and "acmed*) ;;" in script
