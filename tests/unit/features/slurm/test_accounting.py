"""From the setting `accounting` to the database and its logins."""

import re

import pytest

from cluster_setup.core.remote import NodeError
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.device import Device
from cluster_setup.features.accelerators.vendors import ASCEND
from cluster_setup.features.slurm import conf
from cluster_setup.features.slurm.database import DatabaseLogin
from cluster_setup.features.slurm.survey import SLURM_CONF
from tests.support.surveys import of_kind, packages, preflight, survey

NPUS = {"stack": Stack(ASCEND, True, tuple(Device(id, f"/dev/davinci{id}") for id in range(2)))}


def test_the_database_is_on_the_head_alone():
    cluster = survey(accounting=True, head="n2", unusual={"n3": NPUS})
    assert [bool(of_kind(DatabaseLogin, cluster, node, "slurm")) for node in ("n1", "n2")] == [False, True]
    assert packages(cluster, "n2", "slurm") - packages(cluster, "n1", "slurm") == {
        "mariadb-server",
        "slurmdbd",
        "slurmctld",
    }
    assert re.findall(r"AccountingStorage(.*)", conf.render(cluster)) == [
        "Type=accounting_storage/slurmdbd",
        "Host=192.0.2.2",
        "TRES=gres/npu",
    ]
    assert not re.search("Accounting|Health", conf.render(survey(unusual={"n3": NPUS})))


def test_accounting_cannot_begin_with_the_head_outside_the_limit():
    assert preflight(survey(accounting=True, limit=["n3"]), "slurm") == [("head-not-provisioned", "error")]
    begun = {"n1": {"files": {SLURM_CONF: conf.render(survey(accounting=True))}}}
    assert preflight(survey(accounting=True, limit=["n3"], unusual=begun), "slurm") == []


@pytest.mark.parametrize(
    ("seen", "differs"),
    [
        ("mode=600 root\ngrants=SELECT ON `db`.*; USAGE ON *.*;", False),
        ("mode=600 root\ngrants=SELECT ON `db`.*; USAGE ON *.*;\nrefused=ERROR 1045", False),
        ("mode=600 root", False),
        ("", True),
        ("mode=600 root\ngrants=", True),
        ("mode=644 root\ngrants=SELECT ON `db`.*; USAGE ON *.*;", True),
        ("mode=600 root\ngrants=SELECT, UPDATE ON `db`.*; USAGE ON *.*;", True),
    ],
)
def test_a_login_has_exactly_its_privileges(seen, differs):
    assert bool(DatabaseLogin("reader", "db", "SELECT", "mariadb").compare(seen)) == differs


def test_a_login_cannot_be_made_without_root():
    with pytest.raises(NodeError, match="does not let root in"):
        DatabaseLogin("reader", "db", "SELECT", "mariadb").compare("grants=\nrefused=ERROR 1045")
