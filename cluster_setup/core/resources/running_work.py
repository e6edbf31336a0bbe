"""Scripts that list the running work which a change would break. Each prints a line for each job or process."""

import re
from collections.abc import Iterable
from functools import lru_cache

from cluster_setup.core.shell import Shell, sh, sh_file

# slurmctld or slurmd loses track of running jobs if one of these changes.
_FIXED_UNDER_JOBS = (
    "AuthType|ClusterName|JobAcctGatherType|ProctrackType|SelectType|SlurmctldHost|SlurmdSpoolDir|StateSaveLocation"
    "|SwitchType|TaskPlugin"
)


def all_jobs() -> Shell:
    """The jobs on the node, whether Slurm or `run` has started them."""
    return _listing(sh("in_a_job"))


def environment_users(path: str) -> Shell:
    """What runs from the conda environment, and the jobs that have activated it."""
    return _listing(sh("using_environment {path}", path=path))


def losing_their_share(fstab: str) -> Shell:
    """The users of each share that is mounted by a line of our block which `fstab`, the new text, does not have."""
    return _listing(sh("using_dropped_mounts {fstab}", fstab=fstab))


@lru_cache(1)  # Every node has the same text.
def lost_to_slurm(text: str) -> Shell:
    """The jobs that Slurm would end or forget, if `text` were the new slurm.conf."""
    return _slurm_jobs_without(text, f"NodeName|PartitionName|{_FIXED_UNDER_JOBS}")


def losing_their_node(labels: Iterable[str]) -> Shell:
    """Slurm's jobs on other nodes than these."""
    return _slurm_jobs_without("\n".join(f"NodeName={label}" for label in labels), "NodeName")


def _slurm_jobs_without(text: str, keys: str) -> Shell:
    new = re.findall(rf"(?im)^(?:{keys})=\S+", text)
    return sh_file(__name__, "lost_to_slurm.sh", keys=keys, new=new)


def _listing(processes: Shell) -> Shell:
    return sh_file(__name__, "running_work.sh", processes=processes)
