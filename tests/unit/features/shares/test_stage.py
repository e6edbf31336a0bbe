"""From settings and facts to exports and mounts."""

from cluster_setup.core.resources.file import text_of
from tests.support.surveys import survey, text


def test_a_lone_node_exports_to_nobody():
    assert text(survey(["n1"]), "n1", "nfs", "/etc/exports.d/cluster-setup.exports") == text_of()


def test_the_administrators_fstab_line_is_not_doubled():
    assert text(survey(unusual={"n2": {"admin_mounts": {"/srv/share"}}}), "n2", "nfs", "/etc/fstab") == ""
