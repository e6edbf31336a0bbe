"""Scripts that list the running work which a change would break. Each prints a line for each job or process."""

from collections.abc import Callable

from cluster_setup.core.hooks import Hook
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.shell import Shell, sh, sh_file

RESTORE_GUARDS: Hook[Cluster, tuple[str, Callable[[str], Shell]]] = Hook()
"""Files whose rollback can break running work: a path, and a function from the old text to a script listing it."""


def all_jobs() -> Shell:
    """Return a script that lists the jobs on the node, whether Slurm or `run` has started them."""
    return work_listing(sh("in_a_job"))


def work_listing(processes: Shell) -> Shell:
    """Return a script that lists the work which `processes`, a call of a function in running_work.sh, finds."""
    return sh_file(__name__, "running_work.sh", processes=processes)
