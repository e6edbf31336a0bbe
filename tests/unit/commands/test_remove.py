"""What a node that leaves must not take with it."""

import pytest

from cluster_setup.commands.remove.command import _check_removable, _without
from cluster_setup.commands.remove.stages import LEAVE, UNDO
from cluster_setup.core.errors import UsageError
from cluster_setup.core.resources.block import Block
from cluster_setup.core.resources.file import File
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.survey.facts import Passwd
from cluster_setup.features.ssh.survey import UserKey
from tests.support.surveys import survey

OUTSIDE = "ssh-ed25519 AAAAlaptop"


def leaving(ada_key, **facts):
    def node(number):
        keys = {"root": f"AAAAroot{number}", "ada": ada_key(number)}
        accounts = {"root": Passwd(0, 0, "/root"), "ada": Passwd(1500, 1500, "/home/ada")}
        return {"accounts": accounts, "user_keys": {user: UserKey("id_ed25519", key) for user, key in keys.items()}}

    unusual = {"n1": node(1), "n2": node(2) | facts}
    cluster = survey(["n1", "n2"], unusual, users={"ada": {"uid": 1500, "ssh_keys": [OUTSIDE]}})
    context = NodeContext.of(cluster, "n2")
    return [getattr(each, "inner", each) for stage in (LEAVE, UNDO) for each in stage.steps[0](context)]


def test_keys_from_outside_stay():
    blocks = [(each.path, each.lines) for each in leaving(str) if isinstance(each, Block) and "authorized" in each.path]
    assert blocks == [("/root/.ssh/authorized_keys", ()), ("/home/ada/.ssh/authorized_keys", (OUTSIDE,))]


def test_a_home_that_the_head_has_too_is_not_touched():
    paths = [each.writes() or "" for each in leaving(lambda number: "the same")]
    assert "/root/.bashrc" in paths and not any(path.startswith("/home/ada") for path in paths)


def test_a_key_from_outside_is_not_doubled():
    (keys,) = (each for each in leaving(str) if each.writes() == "/home/ada/.ssh/authorized_keys")
    assert keys.text.count(OUTSIDE) == 1


def test_a_busy_share_holds_up_no_key():
    steps = [getattr(each, "what", each.writes()) for each in leaving(str)]
    assert steps.index("unmount /srv/share") > steps.index("/home/ada/.ssh/authorized_keys")


def test_nothing_of_someone_elses_slurm_is_deleted_unseen():
    resources = leaving(str, slurm_conf="foreign", munge_key_checksum="1" * 64)
    assert {each.path.split("/")[2] for each in resources if isinstance(each, File)} == {"cluster-setup"}
    stopped = [each.what for each in resources if "stop and disable" in getattr(each, "what", "")]
    assert stopped == ["stop and disable cluster-setup-health.socket"]


@pytest.mark.parametrize(
    ("nodes", "settings", "says"),
    [
        (["n1"], {}, "n1 is the head"),
        (["n2", "n3"], {"head_computes": False}, "No compute node"),
        (["n2"], {"nfs_server": "n2"}, "n2 serves /srv/share"),
        (["n2"], {"slurm_partitions": {"all": {}, "own": {"nodes": "n2"}}}, "own would be empty"),
    ],
)
def test_a_node_that_the_rest_need_stays(nodes, settings, says):
    with pytest.raises(UsageError, match=says):
        _check_removable(survey(**settings).cluster, nodes)


def test_it_leaves_its_partitions():
    cluster = survey(slurm_partitions={"all": {}, "some": {"nodes": "n[2-3]"}}).cluster
    _check_removable(cluster, ["n2"])
    rest = _without(cluster, ["n2"])
    assert list(rest.by_name) == ["n1", "n3"]
    assert [partition.nodes for partition in rest.settings.slurm_partitions.values()] == [(), ("n3",)]
