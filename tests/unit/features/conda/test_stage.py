"""Which node builds an environment, and which copy it."""

import pytest

from cluster_setup.features.conda.request import EnvRequest
from cluster_setup.features.conda.resources import BuiltEnv, CopiedEnv
from cluster_setup.features.conda.state import EnvState
from tests.support.surveys import resources, survey


def environments(cluster):
    found = {name: resources(cluster, name, "conda")[1] for name in cluster.facts}
    assert all(isinstance(env, BuiltEnv | CopiedEnv) for env in found.values())
    return [getattr(env, "origin", "builds") for env in found.values()]


def test_an_environment_is_built_once_for_each_architecture():
    cluster = survey(unusual={"n3": {"platform": "aarch64"}}, conda_envs={"e": {"packages": ["python"]}})
    assert environments(cluster) == ["builds", "n1", "builds"]


def test_a_damaged_head_gets_the_environment_that_the_others_have():
    good = {"envs": {"e": EnvState(True, EnvRequest(("python",), (), ("conda-forge",)).digest, "aaa", intact=True)}}
    cluster = survey(unusual={"n2": good, "n3": good}, conda_envs={"e": {"packages": ["python"]}})
    assert environments(cluster) == ["n2", "builds", "n2"]


@pytest.mark.parametrize(("settings", "answer"), [({}, "no"), ({"conda_accept_terms": True}, "yes")])
def test_terms_are_accepted_only_on_request(settings, answer):
    env = resources(survey(conda_envs={"e": {"packages": ["python"]}}, **settings), "n1", "conda")[1]
    assert (env.variables["CI"], env.variables["CONDA_PLUGINS_AUTO_ACCEPT_TOS"]) == ("false", answer)


def test_only_one_node_must_reach_the_installer_and_none_if_a_peer_has_it():
    bare = {name: {"has_conda": False} for name in ("n2", "n3")}
    first, second = (resources(survey(unusual=bare), name, "conda")[0] for name in bare)
    assert (len(first.reachable), len(second.reachable)) == (1, 0)
    (conda,) = resources(survey(unusual=bare | {"n1": {"cached": {first.installer.name}}}), "n2", "conda")
    assert (conda.origin, conda.reachable) == ("192.0.2.1", ())
