"""Which nodes run chrony."""

import pytest

from tests.support.surveys import resources, survey


@pytest.mark.parametrize(
    ("keeping", "with_chrony"), [([], ["n1", "n2", "n3"]), (["n1", "n2"], ["n1", "n3"]), (["n1", "n2", "n3"], [])]
)
def test_a_working_time_source_is_kept(keeping, with_chrony):
    cluster = survey(unusual={name: {"keeps_time": True} for name in keeping})
    assert [name for name in cluster.facts if resources(cluster, name, "time")] == with_chrony
