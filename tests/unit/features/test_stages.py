"""What holds across the stages: choosing them, and the files that list the nodes."""

from dataclasses import replace

import pytest

from cluster_setup.core.errors import UsageError
from cluster_setup.core.feature import select_stages
from cluster_setup.features import all_stages
from tests.support.surveys import resources, survey, text

LISTS = {
    "/etc/hosts": "hosts",
    "/etc/ssh/ssh_known_hosts": "ssh",
    "/etc/ssh/ssh_config": "ssh",
    "/root/.ssh/authorized_keys": "ssh",
    "/etc/slurm/slurm.conf": "slurm",
    "/etc/cluster-setup/hostfile": "mpi",
    "/etc/cluster-setup/env.sh": "mpi",
    "/etc/exports.d/cluster-setup.exports": "nfs",
    "/etc/chrony/conf.d/cluster-setup.conf": "time",
}


def test_an_unknown_stage_gets_a_suggestion():
    with pytest.raises(UsageError, match="did you mean slurm"):
        select_stages(all_stages(), only=["slrum"])


def test_a_skipped_stages_packages_are_not_installed():
    (packages,) = resources(replace(survey(), skipped=frozenset({"slurm"})), "n1", "packages")
    assert "munge" in packages.names and "slurmd" not in packages.names


def test_an_absent_node_keeps_its_entries_in_every_file():
    nodes, unusual = (
        ("n1", "n2", "n20"),
        {"n2": {"hostname": "gpu", "fqdn": "gpu.lab", "ssh_port": 2222, "slurm_cgroups": False}},
    )
    whole = {path: text(survey(nodes, unusual), "n1", stage, path) for path, stage in LISTS.items()}
    files = whole | {"~root": whole["/root/.ssh/authorized_keys"]}
    without = survey(nodes, {"n1": {"files": files}}, absent=["n2"])
    assert {path: text(without, "n1", stage, path) for path, stage in LISTS.items()} == whole
