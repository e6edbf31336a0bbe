"""The inventories of the two practice clusters: the lab's and the Vagrantfile's."""

from pathlib import Path

import pytest

from cluster_setup.commands.driver.start import load_inventory
from cluster_setup.features.shares.settings import shares_of
from cluster_setup.lab import Lab, inventory, sources
from cluster_setup.lab.plan import Plan, Site


@pytest.mark.parametrize(("vm", "server"), [(False, None), (True, "n1")])
def test_the_labs_inventory_is_valid_and_has_nfs_only_on_vms(monkeypatch, tmp_path, vm, server):
    monkeypatch.setattr("cluster_setup.lab.plan.LABS", tmp_path)
    monkeypatch.setattr(sources, "ca_bundle", lambda: None)
    lab = Lab(Site("default"), Plan(2, vm))
    lab.directory.mkdir()
    installer, file = tmp_path / 'an "odd" name.sh', tmp_path / "inventory.py"
    installer.touch()
    lab.site.key.touch()
    file.write_text(inventory.render(lab.plan.addresses, lab.settings(), installer))

    source = load_inventory(str(file))
    cluster = source.read()[1]

    assert list(cluster.by_name) == ["n1", "n2"]
    assert cluster.head.settings.conda_installer == str(installer)
    assert shares_of(cluster)["/srv/share"].server == server


def test_the_vagrant_inventory_follows_the_vagrantfiles_variables(monkeypatch):
    monkeypatch.setenv("CLUSTER_WORKERS", "1")
    monkeypatch.setenv("CLUSTER_SUBNET", "198.18.1")
    hosts, _ = load_inventory(str(Path(__file__).parents[3] / "inventories/vagrant.py")).groups["cluster"]
    assert hosts == [("@vagrant/head", {"address": "198.18.1.10"}), ("@vagrant/worker1", {"address": "198.18.1.11"})]
