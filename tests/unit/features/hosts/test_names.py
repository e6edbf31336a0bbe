"""The nodes' names."""

import pytest

from cluster_setup.core.errors import UsageError
from cluster_setup.features.hosts.names import hostnames
from tests.support.surveys import resources, survey


@pytest.mark.parametrize(
    ("given", "settings", "wanted"),
    [
        (["gpu-a", "N2.lab.example", "n3"], {}, ["gpu-a", "N2.lab.example", "n3"]),
        (["localhost.localdomain", "ubuntu", "(none)"], {}, ["n1", "n2", "n3"]),
        (["clone", "CLONE", "own"], {}, ["n1", "n2", "own"]),
        (["n2", "n2", "n1"], {}, ["n1", "n2", "n3"]),
        (["a", "b", "c"], {"rename_hosts": True}, ["n1", "n2", "n3"]),
    ],
)
def test_which_hostnames_are_kept(given, settings, wanted):
    unusual = {f"n{number}": {"hostname": name} for number, name in enumerate(given, 1)}
    assert list(hostnames(survey(unusual=unusual, **settings)).values()) == wanted


def test_a_nodes_domain_name_stays_its_first_and_leaves_loopback():
    cluster = survey(unusual={"n2": {"hostname": "gpu7", "fqdn": "gpu7.lab.example"}})
    edited = resources(cluster, "n2", "hosts")[0].edit("127.0.1.1 gpu7.lab.example gpu7\n")
    assert "\n192.0.2.2 gpu7.lab.example n2 gpu7\n" in edited and "127.0.1.1" not in edited


def test_localhost_cannot_name_a_node():
    with pytest.raises(UsageError, match="localhost cannot name a node"):
        survey(["localhost"])
