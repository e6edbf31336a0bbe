"""A feature that is added as one module and one line is provisioned and verified like any other."""

import shutil

import pytest

from tests.support.rig import ROOT
from tests.support.toy import add_toy_feature


@pytest.mark.slow
def test_a_new_feature_works_on_real_nodes(cluster, tmp_path):
    shutil.copytree(ROOT / "cluster_setup", tmp_path / "cluster_setup")
    add_toy_feature(tmp_path)
    with_toy = {"inventory": cluster.variant(conda_envs={}, motd="Welcome"), "env": {"PYTHONPATH": str(tmp_path)}}
    assert sorted(cluster.converge(**with_toy).changes) == [(node, "update /etc/motd") for node in cluster.nodes]
    assert cluster.everywhere("cat /etc/motd") == ["Welcome"] * len(cluster.nodes)
    with cluster.broken("n2", "chmod 600 /etc/motd", "chmod 644 /etc/motd"):
        assert cluster.verify("--quick", status=1, **with_toy).blamed == [("motd-unreadable", ["n2"])]
