"""What other features tell the check scratch."""

from typing import NamedTuple

from cluster_setup.core.diagnosis.check_run import Exam
from cluster_setup.core.hooks import Hook


class Spot(NamedTuple):
    path: str
    user: str
    megabytes: int
    """The least free space that will do."""
    optional: bool = False
    """Whether a node may lack it."""
    temporary: bool = False
    """Whether a fix may offer to delete a file in it."""


WRITABLE_DIRECTORIES: Hook[Exam, Spot] = Hook()
"""Further directories that must be writable on every node."""
