"""What `init` makes of machines that are in use."""

import pytest

from cluster_setup.commands.driver.start import load_inventory
from cluster_setup.commands.init.draft import render
from cluster_setup.commands.init.existing import ExistingSetup
from cluster_setup.commands.init.proposal import Proposal
from cluster_setup.core.inventory import validate
from cluster_setup.features import all_features
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.accelerators.device import Device
from cluster_setup.features.accelerators.vendors import NVIDIA
from tests.support.surveys import survey

NODES = ("192.0.2.1", "192.0.2.2", "gpu3")


@pytest.mark.parametrize("name", ["a.py", "a.yml"])
def test_the_inventory_reads_back_with_what_they_have(tmp_path, name):
    gpus = Stack(NVIDIA, True, (Device(0, "/dev/nvidia0"), Device(1, "/dev/nvidia1")))
    unusual = {
        NODES[0]: {"hostname": "no", "slurm_conf": "foreign", "release": "12\nslurm: true"},
        NODES[1]: {"hostname": "localhost.localdomain"},
        NODES[2]: {"stack": gpus},
    }
    client = ExistingSetup({"ada": "1001", "bob": "1002"}, {"/home": "a:/home", "/data": "a:/data"}, {}, {})
    server = ExistingSetup({"ada": "1001", "eve": "1002", "bob": "1003"}, {}, {"/home": "here", "/data": "here"}, {})
    proposal = Proposal(survey(NODES, unusual), dict(zip(NODES, (server, client, client), strict=True)), None)
    hosts = proposal.hosts({node: {"ssh_user": 'd\\"é😀'} for node in NODES})
    (tmp_path / name).write_text(render(hosts, list(proposal.settings()), name.endswith(".py")), "utf-8")

    source = load_inventory(str(tmp_path / name))
    inventory = source.build()
    cluster = validate(inventory, source.name, source.directory, all_features())
    assert list(cluster.by_name) == ["no", "node1", "gpu3"] and inventory.get_host("no").data.ssh_user == 'd\\"é😀'
    assert [node.settings.accelerator_count for node in cluster.nodes] == [None, None, 2]
    settings = cluster.settings
    assert (list(settings.users), settings.shared_dir, settings.nfs_server) == (["ada"], "/data", None)
    assert not settings.slurm and not settings.conda_envs
