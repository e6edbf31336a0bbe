"""From the setting `scow` to the portal's key and configs."""

import pytest
import yaml

from cluster_setup.commands.driver.start import load_inventory
from cluster_setup.core.errors import UsageError
from cluster_setup.core.survey.facts import Passwd
from cluster_setup.features.slurm import conf
from cluster_setup.features.slurm.database import FileWithPassword
from cluster_setup.features.slurm.resources import AccountingRecord
from tests.support.surveys import of_kind, preflight, resources, survey, text

SOURCE = {"slurm_source": "https://files.example.com/slurm-24.11.5.tar.bz2", "slurm_source_sha256": "0" * 64}
RSA = "ssh-rsa AAAAB3NzaC1yc2E" + "A" * 360


@pytest.fixture
def portal(tmp_path):
    (tmp_path / "id_rsa.pub").write_text(f"{RSA} root@n1\n")
    return {"public_key": str(tmp_path / "id_rsa.pub")}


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


def test_the_display_name_is_free_text_but_not_in_curly_quotes(portal, tmp_path):
    def display_name(typed):
        path = tmp_path / "i.yml"
        path.write_text(f"hosts: [n1]\nscow: {{public_key: id_rsa.pub, display_name: {typed}}}", "utf-8")
        return load_inventory(str(path)).read()[1].settings.scow.display_name

    assert display_name("集群“一”") == "集群“一”"
    with pytest.raises(UsageError, match="line 2: there is a “"):
        display_name("“集群”")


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
        each.what if isinstance(each, AccountingRecord) else getattr(each, "unit", "")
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
    assert preflight(survey(unusual={"n1": head}, scow=portal, **settings), "scow") == expected
