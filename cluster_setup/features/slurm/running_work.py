"""Scripts that list the Slurm jobs which a change would end."""

import re
from collections.abc import Iterable
from functools import lru_cache

from cluster_setup.core.shell import Shell, sh_file

# slurmctld or slurmd loses track of running jobs if one of these changes.
_FIXED_UNDER_JOBS = (
    "AuthType|ClusterName|JobAcctGatherType|ProctrackType|SelectType|SlurmctldHost|SlurmdSpoolDir|StateSaveLocation"
    "|SwitchType|TaskPlugin"
)


@lru_cache(1)  # Every node has the same text.
def jobs_lost_by_conf(text: str) -> Shell:
    """Return a script that lists the jobs which Slurm would end or forget if `text` were the new slurm.conf."""
    return _slurm_jobs_without(text, f"NodeName|PartitionName|{_FIXED_UNDER_JOBS}")


def jobs_on_other_nodes(labels: Iterable[str]) -> Shell:
    """Return a script that lists Slurm's jobs on nodes other than these."""
    return _slurm_jobs_without("\n".join(f"NodeName={label}" for label in labels), "NodeName")


def _slurm_jobs_without(text: str, keys: str) -> Shell:
    new = re.findall(rf"(?im)^(?:{keys})=\S+", text)
    return sh_file(__name__, "lost_to_slurm.sh", keys=keys, new=new)
