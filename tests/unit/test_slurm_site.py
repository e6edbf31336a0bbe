"""From settings to accounting, the health check, a Slurm from source, and SCOW's configs."""

import re
import shlex

import pytest
import yaml

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.errors import UsageError
from cluster_setup.core.remote import NodeError
from cluster_setup.core.resources.resource import Deferred
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.survey.facts import Passwd
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.device import Device
from cluster_setup.features.accelerators.vendors import ACCELERATORS, ASCEND
from cluster_setup.features.scratch import checks as scratch
from cluster_setup.features.slurm import conf
from cluster_setup.features.slurm.build import BuiltSlurm, InstalledSlurm
from cluster_setup.features.slurm.database import DatabaseLogin, FileWithPassword
from cluster_setup.features.slurm.resources import HEALTH_CHECK, InService, Recorded
from cluster_setup.features.slurm.survey import SLURM_CONF
from tests.support.samples import sample
from tests.support.surveys import resources, stage, survey, text

SOURCE = {"slurm_source": "https://files.example.com/slurm-24.11.5.tar.bz2", "slurm_source_sha256": "0" * 64}
NPUS = {"stack": Stack(ASCEND, True, tuple(Device(id, f"/dev/davinci{id}") for id in range(2)))}
RSA = "ssh-rsa AAAAB3NzaC1yc2E" + "A" * 360


@pytest.fixture
def portal(tmp_path):
    (tmp_path / "id_rsa.pub").write_text(f"{RSA} root@n1\n")
    return {"public_key": str(tmp_path / "id_rsa.pub")}


def of_kind(kind, cluster, node, stage="slurm"):
    return [each for each in resources(cluster, node, stage) if isinstance(each, kind)]


def packages(cluster, node):
    return set(stage("slurm").packages(NodeContext(cluster, cluster.cluster.by_name[node])))


def remarks(cluster, name):
    return [(each.id, each.severity) for each in stage(name).preflight(cluster)]


def test_the_database_is_on_the_head_alone():
    cluster = survey(accounting=True, head="n2", unusual={"n3": NPUS})
    assert [bool(of_kind(DatabaseLogin, cluster, node)) for node in ("n1", "n2")] == [False, True]
    assert packages(cluster, "n2") - packages(cluster, "n1") == {"mariadb-server", "slurmdbd", "slurmctld"}
    assert re.findall(r"AccountingStorage(.*)", conf.render(cluster)) == [
        "Type=accounting_storage/slurmdbd",
        "Host=192.0.2.2",
        "TRES=gres/npu",
    ]
    assert not re.search("Accounting|Health", conf.render(survey(unusual={"n3": NPUS})))


def test_accounting_cannot_begin_with_the_head_outside_the_limit():
    assert remarks(survey(accounting=True, limit=["n3"]), "slurm") == [("head-not-provisioned", "error")]
    begun = {"n1": {"files": {SLURM_CONF: conf.render(survey(accounting=True))}}}
    assert remarks(survey(accounting=True, limit=["n3"], unusual=begun), "slurm") == []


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


def checks(cluster, node):
    listed = re.search(r"(?s)checks\(\) \{\n(.*?)\n\}\n", text(cluster, node, "slurm", HEALTH_CHECK))[1]
    return [shlex.split(each)[1:] for each in listed.split("    check ")[1:]]


def test_the_health_check_asks_for_as_much_room_as_verify():
    cluster = survey(health_check=True)
    places = scratch._places(CheckRun(cluster, None, ["n2"]), "n2")
    wanted = {each.path: str(each.megabytes) for each in places if each.path not in ("/root", conf.CONTROLLER_STATE)}
    assert {each[1]: each[3] for each in checks(cluster, "n2") if each[0] == "writable"} == wanted | {"/srv/share": "1"}


@pytest.mark.parametrize(
    ("node", "settings", "expected"),
    [
        ("n1", {}, ["writable"]),
        ("n2", {}, ["mounted", "writable"]),
        ("n2", {"nfs_root_squash": True}, ["mounted", "readable"]),
        ("n2", {"nfs_server": None}, ["mounted_or_served", "writable"]),
    ],
)
def test_the_health_check_of_a_share(node, settings, expected):
    assert [each[0] for each in checks(survey(health_check=True, **settings), node) if "/srv/share" in each] == expected


def test_the_health_check_knows_the_devices():
    *_, (function, tool, _, _, *files) = checks(survey(health_check=True, unusual={"n2": NPUS}), "n2")
    assert (function, tool, files) == ("devices", "npu-smi", ["/dev/davinci0", "/dev/davinci1"])


@pytest.mark.parametrize(
    ("kind", "capture", "count"),
    [
        ("ascend", "ascend/npu-smi-info_910B4_23.0.7.txt", 8),
        ("ascend", "ascend/npu-smi-info_A3_24.1.rc3.7.txt", 16),
        ("ascend", "ascend/npu-smi-info_310P3_25.3.rc1.txt", 8),
        ("ascend", "ascend/npu-smi-info_910-warning_24.1.RC2.txt", 8),
        ("dcu", "hygon/hy-smi_dcu-header.txt", 4),
        ("nvidia", "nvidia/nvidia-smi-query_H200_590.48.01.csv", 1),
        ("nvidia", "nvidia/nvidia-smi-error_mismatch.txt", 0),
    ],
)
def test_devices_are_counted_in_real_output(kind, capture, count):
    (row,) = (each.device_row for each in ACCELERATORS if each.name == kind)
    assert sum(bool(re.search(row, line, re.I)) for line in sample(capture).splitlines()) == count


@pytest.mark.parametrize(("reason", "resumed"), [("health check: /tmp", True), ("new fan", False), ("none", False)])
def test_only_the_health_checks_own_drain_is_ended(reason, resumed):
    assert bool(InService("n2").compare(reason)) == resumed


def test_one_node_of_each_system_builds_and_only_it_gets_the_tools():
    cluster = survey(unusual={"n3": {"architecture": "aarch64"}}, **SOURCE)
    nodes = ("n1", "n2", "n3")
    assert [len(of_kind(BuiltSlurm, cluster, node)) for node in nodes] == [1, 0, 1]
    assert ["make" in packages(cluster, node) for node in nodes] == [True, False, True]
    assert not any(name.startswith("slurm") for node in nodes for name in packages(cluster, node))
    first, second, third = (of_kind(InstalledSlurm, cluster, node)[0].build.name for node in nodes)
    assert first == second != third


def test_a_later_node_gets_the_build_that_another_has():
    assert remarks(survey(limit=["n3"], **SOURCE), "slurm") == [("slurm-not-built", "error")]
    name = of_kind(BuiltSlurm, survey(**SOURCE), "n1")[0].build.name
    cluster = survey(unusual={"n2": {"cached": {name}}}, limit=["n3"], **SOURCE)
    assert remarks(cluster, "slurm") == [] and of_kind(BuiltSlurm, cluster, "n1") == []
    assert of_kind(InstalledSlurm, cluster, "n3")[0].origin == "192.0.2.2"


def test_slurm_conf_waits_for_the_build():
    (deferred,) = of_kind(Deferred, survey(unusual={"n2": {"slurm_hardware": {}}}, **SOURCE), "n1")
    assert (deferred.path, deferred.after) == (SLURM_CONF, "slurm")


@pytest.mark.parametrize("version", ["21.08.8", "24.05.1"])
def test_a_build_that_cannot_read_the_saved_state_is_refused(version):
    (install,) = of_kind(InstalledSlurm, survey(**SOURCE), "n1")
    install.admit("23.11.4")
    with pytest.raises(NodeError, match=f"Slurm {version} cannot read the state that 22.05.8 has saved"):
        install.admit(version)


def test_the_portals_key_is_read_as_saved_and_loses_its_comment(portal, tmp_path):
    (tmp_path / "id_rsa.pub").write_bytes(f"\ufeff{RSA} 管理@n1\r\n\r\n".encode())
    assert survey(scow=portal).cluster.settings.scow.key_line == f"{RSA} scow-portal"


@pytest.mark.parametrize(
    "content", ["", "ssh-ed25519 AAAAsecret", "-----BEGIN RSA PRIVATE KEY-----\nsecret", f"{RSA}\n{RSA}", "\0\xff"]
)
def test_any_other_file_is_refused_unseen(portal, tmp_path, content):
    (tmp_path / "id_rsa.pub").write_bytes(content.encode("latin1"))
    with pytest.raises(UsageError, match="is not one RSA public key") as error:
        survey(scow=portal)
    assert "secret" not in str(error.value)


def test_the_portal_is_told_how_to_reach_the_head(portal):
    portal |= {"address": "login.example.org", "display_name": "no: #1"}
    cluster = survey(unusual={"n1": {"ssh_port": 2222}}, scow=portal, slurm_extra=["clustername = Lab"], **SOURCE)
    assert yaml.safe_load(text(cluster, "n1", "scow", "/etc/cluster-setup/scow/portal/config/clusters/lab.yml")) == {
        "displayName": "no: #1",
        "adapterUrl": "login.example.org:8972",
        "loginNodes": [{"name": "n1", "address": "login.example.org:2222"}],
    }
    (adapter,) = of_kind(FileWithPassword, cluster, "n1", "scow")
    config = yaml.safe_load(adapter.template)
    assert (config["mysql"]["clustername"], config["slurm"]["slurmpath"]) == ("lab", "/usr/local")
    assert adapter.login.privileges == "SELECT" and resources(cluster, "n2", "scow") == []


def test_users_have_their_associations_before_the_controller_enforces_them(portal):
    cluster = survey(scow=portal, users={"trainer": {"uid": 2000}})
    assert "AccountingStorageEnforce=associations,limits,qos\n" in conf.render(cluster)
    order = [
        each.what if isinstance(each, Recorded) else getattr(each, "unit", "")
        for each in resources(cluster, "n1", "slurm")
    ]
    assert (
        order.index("slurmdbd")
        < order.index("add trainer to the Slurm account cluster_setup")
        < order.index("slurmctld")
    )


@pytest.mark.parametrize(
    ("settings", "head", "expected"),
    [
        ({}, {}, []),
        ({"slurm_extra": ["ClusterName=my-lab"]}, {}, [("scow-cluster-name", "error")]),
        ({}, {"slurm_version": "20.11.9"}, [("scow-slurm-version", "error")]),
        ({"users": {"li.na": {"uid": 2000}}}, {}, [("scow-user-name", "warning")]),
        (
            {"users": {"li": {"uid": 2000}}, "shares": {"/home": {"server": "n2", "root_squash": True}}},
            {"accounts": {"li": Passwd(2000, 2000, "/home/li")}},
            [("scow-root-squash", "warning")],
        ),
    ],
)
def test_what_the_portal_cannot_work_with(portal, settings, head, expected):
    assert remarks(survey(unusual={"n1": head}, scow=portal, **settings), "scow") == expected
