"""What other features tell the check scratch."""

from cluster_setup.core.diagnosis.check_run import Exam
from cluster_setup.core.hooks import Hook
from cluster_setup.features.scratch.directories import Spot

WRITABLE_DIRECTORIES: Hook[Exam, Spot] = Hook()
"""Further directories that must be writable on every node."""
