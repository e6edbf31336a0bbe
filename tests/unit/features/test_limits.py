"""The neighbour table's size."""

import pytest

from tests.support.surveys import resources, survey


@pytest.mark.parametrize(("nodes", "is_raised"), [(256, False), (257, True)])
def test_only_a_large_cluster_gets_a_larger_table(nodes, is_raised):
    found = resources(survey([f"n{each}" for each in range(nodes)]), "n1", "limits")
    (table,) = (each for each in found if "sysctl.d" in (each.writes() or ""))
    assert ("net.ipv4.neigh.default.gc_thresh3 = 65536\n" in (table.content or "")) == is_raised
