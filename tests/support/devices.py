"""What the tests of all kinds of accelerator share."""

import shlex

from tests.support.rig import TORCH
from tests.support.stand_ins import STATE


def replay(cluster, table, status=0, nodes=None):
    for node in nodes or cluster.nodes:
        cluster.sh(node, f"printf %s {shlex.quote(table)} >{STATE}/table; echo {status} >{STATE}/status")


def vendors_torch(kind, backend, visible, files):
    variables = {"STAND_IN": f"{kind} {backend} {visible} {files}"}
    return {"train": TORCH["train"] | {"variables": variables, "paths": {"PYTHONPATH": "/srv/share"}}}


def assert_trained_on_devices(report, backend, size):
    jobs = [(job["launcher"], job["backend"], job["status"], job["world_size"]) for job in report["smoke"]["jobs"]]
    assert jobs[2:] == [("mpirun", backend, "passed", size), ("srun", backend, "passed", size)]
    assert report["findings"] == []


def in_strict_dash(cluster, node, text):
    """As the job user, with env.sh sourced twice and nothing else."""
    script = f"exec 2>&1; set -eu; . /etc/cluster-setup/env.sh; . /etc/cluster-setup/env.sh; {text}"
    return cluster.sh(node, f"env -i PATH=/usr/bin:/bin dash -c {shlex.quote(script)}", "trainer")
