"""The directories that must be writable. `verify` and Slurm's health check both try them."""

from typing import NamedTuple


class WritableDirectory(NamedTuple):
    path: str
    user: str
    megabytes: int
    """The least free space that will do."""
    optional: bool = False
    """Whether a node may lack it."""
    temporary: bool = False
    """Whether a fix may offer to delete a file in it."""


def job_directories(user: str) -> list[WritableDirectory]:
    """Return the directories that every job needs."""
    return [WritableDirectory("/tmp", user, 100), WritableDirectory("/dev/shm", user, 128)]
