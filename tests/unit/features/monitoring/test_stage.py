from types import SimpleNamespace

import pytest

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.distros.redhat import RHEL
from cluster_setup.core.errors import UsageError
from cluster_setup.core.resources.service import Service
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.daemons.hooks import DAEMONS
from cluster_setup.features.monitoring import bundle, services
from cluster_setup.features.monitoring.exporters import daemons
from cluster_setup.features.monitoring.programs import Build
from cluster_setup.features.monitoring.resources import PrivateFile
from cluster_setup.features.monitoring.survey import MonitoringFacts
from tests.support.surveys import MACHINE, of_kind, packages, resources, survey

URL = "https://example.org/s3cr3t"
NODE = ["collector", "exporter"]


def units(found, node):
    return [each.unit.removeprefix("cluster-setup-") for each in of_kind(Service, found, node, "monitoring")]


@pytest.mark.parametrize(
    ("settings", "head", "worker"),
    [
        ({}, [], []),
        ({"monitoring": True}, ["collector", "slurm-collector", "exporter", "alertmanager", "prometheus"], NODE),
        ({"monitoring": " Exporters"}, ["collector", "slurm-collector", "exporter"], NODE),
        ({"monitoring": "yes", "slurm": False}, [*NODE, "alertmanager", "prometheus"], NODE),
    ],
)
def test_who_runs_what(settings, head, worker):
    assert [units(survey(**settings), node) for node in ("n1", "n2")] == [head, worker]


def test_a_cluster_that_never_had_it_is_asked_nothing():
    assert resources(survey(), "n1", "monitoring") == []


def test_turning_it_off_removes_every_file_that_it_wrote():
    written = {each.writes() for each in resources(survey(monitoring=True), "n1", "monitoring")}
    had = survey(unusual={"n1": {"had": MonitoringFacts(services.ALL)}})
    assert {each.writes() for each in resources(had, "n1", "monitoring")} >= written
    private = [each.path for each in of_kind(PrivateFile, survey(monitoring=True), "n1", "monitoring")]
    assert [each.diff(None) for each in resources(had, "n1", "monitoring") if each.writes() in private] == [""] * 3


@pytest.mark.parametrize("settings", [{}, {"accounting": True, "head_computes": False}, {"slurm": False}])
def test_the_daemons_are_those_that_verify_checks(settings):
    found = survey(monitoring=True, **settings)
    watched = {(node.name, unit) for node in found.cluster.nodes for unit in daemons(NodeContext(found, node))}
    assert watched == {(each.node, each.unit) for each in DAEMONS.gather(CheckRun(found, None, list(found.facts)))}


@pytest.mark.parametrize(
    ("system", "built"),
    [
        ({}, []),
        ({"release": "11"}, ["alertmanager"]),
        ({"distro": RHEL}, ["node_exporter", "prometheus", "alertmanager"]),
    ],
)
def test_the_makers_builds_fill_the_distributions_gaps_and_are_bundled(system, built):
    found, bundled = survey(["n1"], monitoring=True, unusual={"n1": system}), []
    builds = of_kind(Build, found, "n1", "monitoring")
    machine = MACHINE.model_copy(update={"architecture": "x86_64", "packages": packages(found, "n1", "monitoring")})
    download = lambda *source: bundled.append(source)  # noqa: E731
    bundle.COLLECTOR.collect(SimpleNamespace(cluster=found.cluster, machines={"n1": machine}, download=download))
    assert [each.member.rpartition("/")[2] for each in builds] == built
    assert bundled == [(each.download.source, each.download.checksum) for each in builds]


def test_the_url_is_only_in_a_private_file():
    found = survey(monitoring=True, alert_webhook=URL)
    (holder,) = (each for each in resources(found, "n1", "monitoring") if URL in (getattr(each, "content", "") or ""))
    assert holder.mode == 0o640 and holder.diff(None) == "" and URL not in f"{holder!r}{found.settings!r}"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"alert_webhook": URL}, "no alert would be sent"),
        ({"monitoring": True, "alert_webhook": f"{URL} x"}, "expected a URL"),
        ({"monitoring": "exporter"}, "exporters"),
        ({"monitoring": True, "user_tools": False}, "needs `user_tools`"),
        ({"monitoring": True, "alert_mail": {"to": "a@b, c@d", "server": "m"}}, "one mail address"),
        ({"monitoring": True, "alert_mail": {"to": "a@b", "server": "m", "password": "s3cr3t"}}, "both `login`"),
    ],
)
def test_bad_settings(settings, said):
    with pytest.raises(UsageError, match=said) as error:
        survey(**settings)
    assert "s3cr3t" not in str(error.value)
