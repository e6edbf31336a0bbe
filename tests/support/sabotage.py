"""sabotage.py NODE FILE STRIDE ARGUMENT...: the real command, in which one script fails on NODE without having run.

That is the first script whose shape is not yet in FILE, where it is then added. So each run fails one script later
than the last. With a STRIDE above 1, that many new scripts are passed for each that fails.
"""

from gevent import monkey

monkey.patch_all()

import sys  # noqa: E402
from dataclasses import replace  # noqa: E402
from pathlib import Path  # noqa: E402

from cluster_setup import cli  # noqa: E402
from cluster_setup.core.remote import Remote  # noqa: E402
from cluster_setup.core.shell import sh  # noqa: E402
from tests.support.recording import shape  # noqa: E402

node, file, stride = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
del sys.argv[1:4]
seen, batch, has_failed = file.read_text().split(), Remote.batch, False


def sabotaged(remote, script):
    global has_failed
    if remote.name != node or has_failed or shape(script.text) in seen:
        return script
    seen.append(shape(script.text))
    file.write_text(" ".join(seen))
    if len(seen) % stride:
        return script
    has_failed = True
    print("Sabotaged:", script.text[-200:], file=sys.stderr)
    return replace(script, text=sh("echo sabotaged >&2; exit 1"))


Remote.batch = lambda remote, scripts: batch(remote, [sabotaged(remote, script) for script in scripts])
cli.main()
