"""Scripts in this machine's shell, packed as they are for a node."""

import subprocess

from cluster_setup.core.remote.batch import Batch


def run(*scripts, shell=("sh",)):
    batch = Batch(scripts)
    done = subprocess.run(shell, input=batch.text().encode(), capture_output=True, timeout=30)
    return batch.outcomes(done.stdout.decode(), done.stderr.decode())
