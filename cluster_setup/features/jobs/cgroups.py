"""The cgroups that hold a job's processes on a node."""

from cluster_setup.core.shell import Shell, lines, sh_file

PATIENCE = 60
"""The seconds of the controller's silence after which a node ends those processes."""


def with_cgroups(job: str, text: Shell) -> Shell:
    """Give `text` the functions of cgroups.sh, for cgroups called `cluster-setup-JOB`."""
    return lines(sh_file(__name__, "cgroups.sh", name=f"cluster-setup-{job}"), text)
