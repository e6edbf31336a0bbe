"""The real command, which also saves each script that it sends in $SCRIPTS_SENT, for shellcheck."""

import os
import re
import runpy
from hashlib import sha256
from pathlib import Path

from cluster_setup.core import shell

_VARYING = re.compile(r"[A-Za-z0-9+/=]{60,}|[0-9a-f]{8,}|\d+|\.[A-Za-z0-9]{6}\b")


def shape(script):
    """A name that scripts share if they differ only in numbers, digests and encoded content."""
    return sha256(_VARYING.sub("", script).encode(errors="replace")).hexdigest()[:16]


def save(script, directory):
    Path(directory, f"{shape(script)}.sh").write_text(script, errors="replace")
    return script


if __name__ == "__main__":
    program = shell.program
    shell.program = lambda text: save(program(text), os.environ["SCRIPTS_SENT"])
    runpy.run_module("cluster_setup", run_name="__main__", alter_sys=True)
