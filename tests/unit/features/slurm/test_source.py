"""A Slurm that is built from source."""

import pytest

from cluster_setup.core.remote import NodeError
from cluster_setup.core.resources.resource import Deferred
from cluster_setup.features.slurm.build import BuiltSlurm, InstalledSlurm
from cluster_setup.features.slurm.survey import SLURM_CONF
from tests.support.surveys import of_kind, packages, preflight, survey

SOURCE = {"slurm_source": "https://files.example.com/slurm-24.11.5.tar.bz2", "slurm_source_sha256": "0" * 64}


def test_one_node_of_each_system_builds_and_only_it_gets_the_tools():
    cluster = survey(unusual={"n3": {"architecture": "aarch64"}}, **SOURCE)
    nodes = ("n1", "n2", "n3")
    assert [len(of_kind(BuiltSlurm, cluster, node, "slurm")) for node in nodes] == [1, 0, 1]
    assert ["make" in packages(cluster, node, "slurm") for node in nodes] == [True, False, True]
    assert not any(name.startswith("slurm") for node in nodes for name in packages(cluster, node, "slurm"))
    first, second, third = (of_kind(InstalledSlurm, cluster, node, "slurm")[0].build.name for node in nodes)
    assert first == second != third


def test_a_later_node_gets_the_build_that_another_has():
    assert preflight(survey(limit=["n3"], **SOURCE), "slurm") == [("slurm-not-built", "error")]
    name = of_kind(BuiltSlurm, survey(**SOURCE), "n1", "slurm")[0].build.name
    cluster = survey(unusual={"n2": {"cached": {name}}}, limit=["n3"], **SOURCE)
    assert preflight(cluster, "slurm") == [] and of_kind(BuiltSlurm, cluster, "n1", "slurm") == []
    assert of_kind(InstalledSlurm, cluster, "n3", "slurm")[0].origin == "192.0.2.2"


def test_slurm_conf_waits_for_the_build():
    (deferred,) = of_kind(Deferred, survey(unusual={"n2": {"slurm_hardware": {}}}, **SOURCE), "n1", "slurm")
    assert (deferred.path, deferred.after) == (SLURM_CONF, "slurm")


@pytest.mark.parametrize("version", ["21.08.8", "24.05.1"])
def test_a_build_that_cannot_read_the_saved_state_is_refused(version):
    (install,) = of_kind(InstalledSlurm, survey(**SOURCE), "n1", "slurm")
    install.check_version("23.11.4")
    with pytest.raises(NodeError, match=f"Slurm {version} cannot read the state that 22.05.8 has saved"):
        install.check_version(version)
