"""The directories that must be writable, and how to try them. `verify` and Slurm's health check share both."""

from typing import NamedTuple

from cluster_setup.core.shell import Shell, sh

MIN_INODES = 100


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


def try_writing(path: str, name: str) -> Shell:
    """Return shell text that prints the free space at `path`, enters it, and creates the file `name` there.

    It never opens a file that someone put there first. On a dead mount it hangs, so give it a time limit.
    """
    return sh(
        """stat -f -c 'space=%a %b %S %d %c %T' {path}/. && cd {path} || exit
        echo x | dd of={name} conv=excl status=none || { rm -f {name}; exit 1; }""",
        path=path,
        name=name,
    )
