"""What other features contribute to the check `scratch`."""

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.hooks import Hook
from cluster_setup.features.scratch.directories import WritableDirectory

WRITABLE_DIRECTORIES: Hook[CheckRun, WritableDirectory] = Hook()
"""Further directories that must be writable on every node."""
