"""From settings and facts to resources."""

from dataclasses import replace

import click
import pytest

from cluster_setup.cli.cluster import provision
from cluster_setup.core.errors import UsageError
from cluster_setup.core.feature import select_stages
from cluster_setup.core.resources.account import Account
from cluster_setup.core.resources.file import text_of
from cluster_setup.core.resources.resource import Deferred
from cluster_setup.core.survey.facts import Passwd
from cluster_setup.features import all_stages
from cluster_setup.features.conda.request import Request
from cluster_setup.features.conda.resources import BuiltEnv, CopiedEnv
from cluster_setup.features.conda.state import EnvState
from cluster_setup.features.hosts.names import hostnames
from cluster_setup.features.slurm import conf
from tests.support.rig import ROOT
from tests.support.surveys import HARDWARE, resources, stage, survey, text

LISTS = {
    "/etc/hosts": "hosts",
    "/etc/ssh/ssh_known_hosts": "ssh",
    "/etc/ssh/ssh_config": "ssh",
    "/root/.ssh/authorized_keys": "ssh",
    "/etc/slurm/slurm.conf": "slurm",
    "/etc/cluster-setup/hostfile": "mpi",
    "/etc/cluster-setup/env.sh": "mpi",
    "/etc/exports.d/cluster-setup.exports": "nfs",
    "/etc/chrony/conf.d/cluster-setup.conf": "time",
}


def test_every_stage_has_a_deploy_and_is_in_the_help():
    names = [stage.name for stage in all_stages()]
    assert {path.stem for path in (ROOT / "deploys").glob("*.py")} == {*names, "all", "smoke"}
    assert ", ".join(names) in " ".join(provision.get_help(click.Context(provision)).split())


def test_an_unknown_stage_gets_a_suggestion():
    with pytest.raises(UsageError, match="did you mean slurm"):
        select_stages(all_stages(), only=["slrum"])


def test_a_skipped_stages_packages_are_not_installed():
    (packages,) = resources(replace(survey(), skipped=frozenset({"slurm"})), "n1", "packages")
    assert "munge" in packages.names and "slurmd" not in packages.names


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


def test_an_absent_node_keeps_its_entries_in_every_file():
    nodes, unusual = (
        ("n1", "n2", "n20"),
        {"n2": {"hostname": "gpu", "fqdn": "gpu.lab", "ssh_port": 2222, "slurm_cgroups": False}},
    )
    whole = {path: text(survey(nodes, unusual), "n1", stage, path) for path, stage in LISTS.items()}
    files = whole | {"~root": whole["/root/.ssh/authorized_keys"]}
    without = survey(nodes, {"n1": {"files": files}}, absent=["n2"])
    assert {path: text(without, "n1", stage, path) for path, stage in LISTS.items()} == whole


def test_a_bare_node_is_waited_for_only_if_it_is_being_provisioned():
    bare = {"n3": {"slurm_hardware": {}, "user_keys": {}, "provisioned": False}}
    assert any(isinstance(each, Deferred) for each in resources(survey(unusual=bare), "n1", "ssh"))
    assert conf.render(survey(unusual=bare)) is None
    limited = survey(unusual=bare, limit=["n1", "n2"])
    assert "n3" not in conf.render(limited)
    assert text(limited, "n1", "mpi", "/etc/cluster-setup/hostfile") == "n1 slots=4\nn2 slots=4\n"


def test_slurms_existing_numbers_are_adopted():
    cluster = survey(unusual={"n2": {"accounts": {"slurm": Passwd(401, 402, "/")}}})
    assert Account("slurm", 401, 402) in resources(cluster, "n1", "users")


@pytest.mark.parametrize(("now", "claim"), [(1000, 950), (997, 950), (940, 893), (2000, 1900)])
def test_the_memory_claim_is_steady_and_never_too_high(now, claim):
    files = {"/etc/slurm/slurm.conf": conf.render(survey(["n1"]))}
    cluster = survey(["n1"], {"n1": {"files": files, "slurm_hardware": HARDWARE | {"RealMemory": now}}})
    assert f"RealMemory={claim}\n" in conf.render(cluster)


def test_an_extra_line_replaces_our_parameter():
    lines = conf.render(survey(slurm_extra=["returntoservice = 1"])).lower().splitlines()
    assert [line for line in lines if "returntoservice" in line] == ["returntoservice = 1"]


@pytest.mark.parametrize(("cgroups", "plugin"), [(True, "proctrack/cgroup"), (False, "proctrack/linuxproc")])
def test_cgroups_are_used_only_if_every_node_has_them(cgroups, plugin):
    assert f"ProctrackType={plugin}\n" in conf.render(survey(unusual={"n3": {"slurm_cgroups": cgroups}}))


def test_a_lone_node_exports_to_nobody():
    assert text(survey(["n1"]), "n1", "nfs", "/etc/exports.d/cluster-setup.exports") == text_of()


def test_the_administrators_fstab_line_is_not_doubled():
    assert text(survey(unusual={"n2": {"own_mounts": {"/srv/share"}}}), "n2", "nfs", "/etc/fstab") == ""


@pytest.mark.parametrize(
    ("keeping", "with_chrony"), [([], ["n1", "n2", "n3"]), (["n1", "n2"], ["n1", "n3"]), (["n1", "n2", "n3"], [])]
)
def test_a_working_time_source_is_kept(keeping, with_chrony):
    cluster = survey(unusual={name: {"keeps_time": True} for name in keeping})
    assert [name for name in cluster.facts if resources(cluster, name, "time")] == with_chrony


def environments(cluster):
    found = {name: resources(cluster, name, "conda")[1] for name in cluster.facts}
    assert all(isinstance(env, BuiltEnv | CopiedEnv) for env in found.values())
    return [getattr(env, "origin", "builds") for env in found.values()]


def test_an_environment_is_built_once_for_each_architecture():
    cluster = survey(unusual={"n3": {"platform": "aarch64"}}, conda_envs={"e": {"packages": ["python"]}})
    assert environments(cluster) == ["builds", "n1", "builds"]


def test_a_damaged_head_gets_the_environment_that_the_others_have():
    good = {"envs": {"e": EnvState(True, Request(("python",), (), ("conda-forge",)).digest, "aaa", intact=True)}}
    cluster = survey(unusual={"n2": good, "n3": good}, conda_envs={"e": {"packages": ["python"]}})
    assert environments(cluster) == ["n2", "builds", "n2"]


@pytest.mark.parametrize(("settings", "answer"), [({}, "no"), ({"conda_accept_terms": True}, "yes")])
def test_terms_are_accepted_only_on_request(settings, answer):
    env = resources(survey(conda_envs={"e": {"packages": ["python"]}}, **settings), "n1", "conda")[1]
    assert (env.variables["CI"], env.variables["CONDA_PLUGINS_AUTO_ACCEPT_TOS"]) == ("false", answer)


def test_open_mpi_is_given_every_subnet():
    cluster = survey(unusual={"n3": {"address": "198.51.100.3", "subnet": "198.51.100.0/25", "interface": "ib0"}})
    env = text(cluster, "n3", "mpi", "/etc/cluster-setup/env.sh")
    assert "OMPI_MCA_btl_tcp_if_include=192.0.2.0/24,198.51.100.0/25\n" in env
    assert "NCCL_SOCKET_IFNAME==ib0\n" in env


def test_a_nodes_domain_name_stays_its_first_and_leaves_loopback():
    cluster = survey(unusual={"n2": {"hostname": "gpu7", "fqdn": "gpu7.lab.example"}})
    edited = resources(cluster, "n2", "hosts")[0].edit("127.0.1.1 gpu7.lab.example gpu7\n")
    assert "\n192.0.2.2 gpu7.lab.example n2 gpu7\n" in edited and "127.0.1.1" not in edited


def test_localhost_cannot_name_a_node():
    with pytest.raises(UsageError, match="localhost cannot name a node"):
        survey(["localhost"])


def test_a_foreign_slurm_is_safe_outside_the_limit_and_from_the_stage_munge():
    unusual = {"n3": {"slurm_conf": "foreign"}}
    written = [each for each in resources(survey(unusual=unusual, limit=["n1"]), "n3", "slurm") if each.writes()]
    assert written and not any(each.membership for each in written)
    assert [finding.id for finding in stage("munge").preflight(survey(unusual=unusual))] == ["slurm-foreign"]


def test_only_one_node_must_reach_the_installer_and_none_if_a_peer_has_it():
    bare = {name: {"has_conda": False} for name in ("n2", "n3")}
    first, second = (resources(survey(unusual=bare), name, "conda")[0] for name in bare)
    assert (len(first.reachable), len(second.reachable)) == (1, 0)
    (conda,) = resources(survey(unusual=bare | {"n1": {"cached": {first.installer.name}}}), "n2", "conda")
    assert (conda.origin, conda.reachable) == ("192.0.2.1", ())
