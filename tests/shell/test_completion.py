import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("prov", ["provision"]), ("run --launcher t", ["torchrun", "tensorflow"]), ("verify --q", ["--quick"])],
)
def test_bash_completes(typed, offered):
    script = f"""eval "$(cluster-setup completion bash)"; COMP_WORDS=(cluster-setup {typed})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _cluster_setup_completion cluster-setup; echo "${{COMPREPLY[@]}}" """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.stdout.split() == offered
