"""Prometheus's and Alertmanager's own tools accept what the head is given."""

import subprocess
from dataclasses import replace

import pytest

from cluster_setup.client.monitoring import DIRECTORY
from cluster_setup.features.monitoring import resources as private
from cluster_setup.features.monitoring.servers import ALERTMANAGER_CONF, LOGINS, PROMETHEUS_CONF, SCRAPE
from tests.support.local_node import LocalNode, needs_root
from tests.support.surveys import resources, survey

MAIL = {"to": ["a@example.org", "b@example.org"], "server": "mail.example.org", "login": "a", "password": "#: '\"{{ 密"}


@pytest.mark.parametrize("alerts", [{}, {"alert_webhook": "https://a:b@example.org/x?y=%23&z=[1]", "alert_mail": MAIL}])
def test_the_files_are_valid(programs, tmp_path, alerts):
    for each in resources(survey(monitoring=True, **alerts), "n1", "monitoring"):
        if (each.writes() or "").startswith(DIRECTORY):
            (tmp_path / each.path.rpartition("/")[2]).write_text(each.content.replace(DIRECTORY, str(tmp_path)))
    checks = {PROMETHEUS_CONF: "promtool check config", SCRAPE: "promtool check config"}
    for path, command in (checks | {ALERTMANAGER_CONF: "amtool check-config"}).items():
        tool, *arguments = command.split()
        subprocess.run([programs / tool, *arguments, path.replace(DIRECTORY, str(tmp_path))], check=True)


@needs_root
def test_the_logins_follow_the_password(programs, tmp_path, monkeypatch):
    monkeypatch.setattr(private, "ACCOUNT", "daemon")
    stage, node = resources(survey(monitoring=True), "n1", "monitoring"), LocalNode()
    (password,) = (replace(each, path=f"{tmp_path}/password") for each in stage if isinstance(each, private.Password))
    (logins,) = (each for each in stage if each.writes() == LOGINS)
    logins = replace(logins, path=f"{tmp_path}/logins.yml", password_file=password.path)

    def converge():
        changed = []
        for each in (password, logins):
            if each.compare(seen := node.check(each.probe().text)):
                each.apply(node, seen)
                changed.append(each)
        return changed

    assert converge() == [password, logins] and converge() == []
    subprocess.run([programs / "promtool", "check", "web-config", logins.path], check=True)
    first = (tmp_path / "password").read_text()
    (tmp_path / "password").chmod(0o644)  # Then anyone may have read it.
    assert converge() == [password, logins] and (tmp_path / "password").read_text() != first
