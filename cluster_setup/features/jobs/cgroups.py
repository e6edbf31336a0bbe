"""The cgroups that hold a job's processes on a node."""

from cluster_setup.core.shell import Shell, lines, sh_file

SILENCE_SECONDS = 60
"""A node ends a job's processes once it has heard nothing from the controller for this long."""


def with_cgroups(job: str, text: Shell) -> Shell:
    """Give `text` the functions of cgroups.sh, for cgroups called `cluster-setup-JOB`."""
    return lines(sh_file(__name__, "cgroups.sh", name=f"cluster-setup-{job}"), text)
