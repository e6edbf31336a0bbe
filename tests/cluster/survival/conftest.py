import re
import shutil

import pytest

from tests.support.incidents import TRAIN, ended
from tests.support.jobs import EXAMPLES
from tests.support.people import clear_queue, enrol
from tests.support.rig import ROOT, VM_PACKAGES, rig, with_torch

PREEMPTION = {
    "slurm_extra": ["PreemptType=preempt/partition_prio", "PreemptMode=REQUEUE"],
    "slurm_partitions": {"main": {"options": "GraceTime=120"}, "urgent": {"options": "PriorityTier=2"}},
}


@pytest.fixture(scope="package")
def group():
    """Three containers with PyTorch, on which ana trains."""
    with rig("survival", lambda: with_torch() | PREEMPTION, nodes=3, preinstall=VM_PACKAGES) as cluster:
        (ana,) = enrol(cluster, "ana")
        shutil.copy(ROOT / "tests/support/troubled.py", ana.folder / "train.py")
        shutil.copy(EXAMPLES / "resume.py", ana.folder)
        cluster.converge()
        yield cluster, ana


@pytest.fixture
def cluster(group):
    yield group[0]
    clear_queue(group[0])
    group[0].restore_summaries()


@pytest.fixture
def ana(group, cluster):
    return group[1]


@pytest.fixture(scope="package")
def undisturbed(group):
    """The last line of a run without trouble."""
    _, ana = group
    job, log = ended(ana, ana.submit(f"{TRAIN} -- python train.py none"))
    assert (job["state"], job["incidents"], job["lost_seconds"]) == ("done", [], 0) and "cluster-setup:" not in log
    return re.search(r"rank 0 ends with .*", log)[0]
