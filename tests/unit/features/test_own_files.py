"""What concerns one job user's own files says so, and nobody else's resources wait for it."""

from cluster_setup.core.resources.resource import Deferred
from cluster_setup.core.survey.facts import Passwd
from cluster_setup.features import all_stages
from cluster_setup.features.ssh.survey import UserKey
from tests.support.surveys import resources, survey, text

ACCOUNTS = {"root": Passwd(0, 0, "/root"), "ada": Passwd(1500, 1500, "/home/ada"), "bo": Passwd(1501, 1501, "/home/bo")}


def among(without_key, files=None, **on_n2):
    def node(name):
        keys = {user: UserKey("id_ed25519", f"ssh-ed25519 AAAA{user}{name}") for user in ACCOUNTS}
        keys.pop(without_key if name == "n2" else None, None)
        return {"accounts": ACCOUNTS, "user_keys": keys, "selinux": True, "files": files or {}}

    return survey(["n1", "n2"], {"n1": node("n1"), "n2": node("n2") | on_n2}, users=["ada", "bo"])


def test_exactly_what_looks_into_a_users_home_is_hers_and_runs_as_her():
    declared = [each for stage in all_stages() for each in resources(among("ada"), "n2", stage.name)]
    probes = [(each.for_user, each.probe()) for each in declared if not isinstance(each, Deferred)]
    for user in ("ada", "bo"):
        in_home = [(owner, probe.user) for owner, probe in probes if f"/home/{user}" in probe.text or owner == user]
        assert len(in_home) >= 4 and set(in_home) == {(user, user)}


def test_a_missing_key_defers_only_its_users_file():
    assert [each.for_user for each in resources(among("ada"), "n1", "ssh") if isinstance(each, Deferred)] == ["ada"]


def test_a_home_that_hangs_on_one_node_keeps_its_key_on_the_others():
    line = "ssh-ed25519 AAAAold ada@n2"
    found = among("ada", {"~ada": f"{line}\n"}, hung_homes=frozenset({"ada"}))
    assert text(found, "n1", "ssh", "/home/ada/.ssh/authorized_keys").splitlines()[-1] == line
