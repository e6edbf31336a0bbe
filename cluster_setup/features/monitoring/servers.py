"""What the head runs: Prometheus and Alertmanager, both on its loopback."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from cluster_setup.client.monitoring import DIRECTORY, SCRAPE_SECONDS
from cluster_setup.core.resources.file import Directory, File, text_of
from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.shell import lines, sh, words
from cluster_setup.core.stage import NodeContext
from cluster_setup.features.hosts.names import node_addresses
from cluster_setup.features.monitoring import programs
from cluster_setup.features.monitoring.resources import ACCOUNT, LOGIN, Logins, Password, PrivateFile
from cluster_setup.features.monitoring.services import ALERTMANAGER, EXPORTER, PROMETHEUS, http_probe
from cluster_setup.features.monitoring.settings import Mail, MonitoringSettings

DATA = "/var/lib/cluster-monitor"
RULES, TARGETS, SCRAPE = (f"{DIRECTORY}/{name}" for name in EXPORTER.files)
(PROMETHEUS_CONF,) = (f"{DIRECTORY}/{name}" for name in PROMETHEUS.files)
ALERTMANAGER_CONF, LOGINS, PASSWORD = (f"{DIRECTORY}/{name}" for name in ALERTMANAGER.files)

_ALERTMANAGER = f"127.0.0.1:{ALERTMANAGER.port}"
_SCRAPE = {
    "job_name": "cluster-setup",
    "scrape_interval": f"{SCRAPE_SECONDS}s",
    "honor_labels": True,  # Slurm's metrics come from the head, and name other nodes.
    "file_sd_configs": [{"files": [TARGETS]}],
    # Eight series for each processor would be most of the disk's use.
    "metric_relabel_configs": [
        {"source_labels": ["mode"], "regex": "user|nice|system|iowait|irq|softirq|steal", "action": "drop"}
    ],
}
_MAIL_SUBJECT = (
    '{{ if eq .Status "resolved" }}Resolved: {{ end }}{{ (index .Alerts 0).Annotations.summary }}'
    "{{ if gt (len .Alerts) 1 }} ({{ len .Alerts }} alerts){{ end }}"
)
_MAIL_TEXT = """{{ range .Alerts.Firing }}{{ .Annotations.summary }}
{{ .Annotations.cause }}
Fix: {{ .Annotations.fix }}

{{ end }}{{ range .Alerts.Resolved }}Resolved: {{ .Annotations.summary }}
{{ end }}"""


def _yaml(content: object) -> str:
    import yaml  # Most runs do without it.

    return text_of(yaml.safe_dump(content, sort_keys=False, allow_unicode=True).rstrip("\n"))


def for_any_prometheus(context: NodeContext) -> Iterator[Resource]:
    """Yield the rules, the list of nodes and the job that scrapes them. A site's own Prometheus can use all three."""
    addresses = node_addresses(context.survey)
    targets = [
        {"targets": [f"{addresses[node.name]}:{EXPORTER.port}"], "labels": {"node": node.label}}
        for node in context.cluster.nodes
        if node.name in addresses
    ]
    yield File(RULES, text_of(files(__package__).joinpath("node/rules.yml").read_text().rstrip("\n")))
    yield File(TARGETS, _yaml(targets), membership=True)
    yield File(SCRAPE, _yaml({"scrape_configs": [_SCRAPE]}))


def _mail(mail: Mail) -> dict[str, Any]:
    login = {"auth_username": mail.login, "auth_password": mail.password} if mail.login else {}
    return {
        "to": ", ".join(mail.to),
        "from": mail.sender or mail.to[0],
        "smarthost": f"{mail.server}:{mail.port}",
        "require_tls": mail.starttls and mail.port != 465,
        **login,
        "headers": {"Subject": _MAIL_SUBJECT},
        "text": _MAIL_TEXT,
        "html": "",
        "send_resolved": True,
    }


def alertmanager_conf(settings: MonitoringSettings) -> str:
    """Return a configuration in which the alerts of one kind travel together, so that a dead rack is one message."""
    receiver = {
        "name": "administrator",
        "webhook_configs": [{"url": settings.alert_webhook, "send_resolved": True}] if settings.alert_webhook else [],
        "email_configs": [_mail(settings.alert_mail)] if settings.alert_mail else [],
    }
    timing = {"group_wait": "10s", "group_interval": "30s", "repeat_interval": "24h"}
    return _yaml(
        {"route": {"receiver": receiver["name"], "group_by": ["alertname"], **timing}, "receivers": [receiver]}
    )


def alertmanager(context: NodeContext) -> Iterator[Resource]:
    """Yield an Alertmanager that asks for a password, since whoever can use it can silence any alert."""
    yield Directory(DATA, ACCOUNT, 0o700)
    yield Password(PASSWORD, "")
    yield Logins(LOGINS, "", password_file=PASSWORD)
    yield PrivateFile(ALERTMANAGER_CONF, alertmanager_conf(context.settings[MonitoringSettings]))
    start = words(
        "exec",
        programs.ALERTMANAGER.path(context),
        f"--config.file={ALERTMANAGER_CONF}",
        f"--storage.path={DATA}/alertmanager",
        f"--web.listen-address={_ALERTMANAGER}",
        f"--web.external-url=http://{_ALERTMANAGER}",
        f"--web.config.file={LOGINS}",
        "--cluster.listen-address=",
    )
    hide_urls = sh(r"""exec 2> >(exec sed --unbuffered -E 's|https?://[^ "\\]*|URL|g' >&2) # It logs the webhook's.""")
    ready = http_probe(f"http://{_ALERTMANAGER}/-/ready")
    yield from ALERTMANAGER.running(context, lines(hide_urls, start), ready, [ALERTMANAGER_CONF, LOGINS])


def prometheus(context: NodeContext) -> Iterator[Resource]:
    def target() -> dict[str, Any]:
        """Return how to reach Alertmanager. Each use needs new objects, or PyYAML would write an alias."""
        login = {"username": LOGIN, "password_file": PASSWORD}
        return {"static_configs": [{"targets": [_ALERTMANAGER]}], "basic_auth": login}

    conf = {
        "global": {"scrape_interval": f"{SCRAPE_SECONDS}s", "evaluation_interval": f"{SCRAPE_SECONDS}s"},
        "rule_files": [RULES],
        "alerting": {"alertmanagers": [target()]},
        "scrape_configs": [_SCRAPE, {"job_name": "alertmanager", **target()}],
    }
    yield File(PROMETHEUS_CONF, _yaml(conf))
    script = words(
        "exec",
        programs.PROMETHEUS.path(context),
        f"--config.file={PROMETHEUS_CONF}",
        f"--storage.tsdb.path={DATA}/prometheus",
        "--storage.tsdb.retention.time=15d",
        f"--storage.tsdb.retention.size={context.settings[MonitoringSettings].monitoring_max_gb}GB",
        f"--web.listen-address=127.0.0.1:{PROMETHEUS.port}",
        f"--web.external-url=http://127.0.0.1:{PROMETHEUS.port}",  # The links in alerts work through `ssh -L`.
    )
    ready = http_probe(f"http://127.0.0.1:{PROMETHEUS.port}/-/healthy")
    yield from PROMETHEUS.running(context, script, ready, [PROMETHEUS_CONF, RULES], "LimitNOFILE=32768")
