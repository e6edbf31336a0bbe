"""The check monitoring: its services run, Prometheus hears from every node, and alerts get through."""

from collections.abc import Iterator

from cluster_setup.client.monitoring import past
from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Script
from cluster_setup.core.resources.service import state_script
from cluster_setup.core.shell import sh
from cluster_setup.core.stage import NodeContext
from cluster_setup.core.text import excerpt
from cluster_setup.features.daemons.explain import explain_unit, restart
from cluster_setup.features.daemons.hooks import Daemon
from cluster_setup.features.monitoring.services import ALERTMANAGER, COLLECTOR, EXPORTER, PROMETHEUS, http_probe, wanted
from cluster_setup.features.monitoring.settings import MonitoringSettings, has_exporters, has_servers

# Alertmanager tries again at least every 30 s, so a receiver that is still failing shows within a minute.
_FAILED = "increase(alertmanager_notification_requests_failed_total[1m])"
_SENT = "increase(alertmanager_notification_requests_total[1m])"
_UNDELIVERED = f"{_FAILED} > 0 and {_FAILED} >= {_SENT}"
_UNREADABLE = "node_textfile_scrape_error > 0"


def _monitoring(run: CheckRun) -> Observations:
    stopped = list(_stopped_services(run))
    yield from stopped
    unwell = {node for symptom in stopped for node in symptom.nodes}
    if run.head in run.nodes and run.head not in unwell:
        yield from _out_of_reach(run, [node for node in run.nodes if node not in unwell])
        if has_servers(run.cluster):
            with run.reading(run.head):
                yield from list(_prometheus_faults(run)) or _closed_receivers(run)


def _stopped_services(run: CheckRun) -> Iterator[Symptom]:
    services = {node: wanted(NodeContext.of(run.survey, node)) for node in run.nodes}
    states = run.ask_many(lambda node: [Script(state_script(each.unit), 10) for each in services[node]])
    for node, outcomes in states.items():
        with run.reading(node):
            for service, state in zip(services[node], outcomes, strict=True):
                if state.ok and (symptom := explain_unit(run, Daemon(node, service.unit, service.port), state.stdout)):
                    yield symptom


def _out_of_reach(run: CheckRun, nodes: list[str]) -> Iterator[Symptom]:
    """Yield a symptom for each exporter that the head cannot reach now. Prometheus's last try may predate a repair."""
    tests = [Script(http_probe(f"http://{run.facts[node].address}:{EXPORTER.port}/"), 8) for node in nodes]
    for node, outcome in zip(nodes, run.ask_many(lambda _: tests, [run.head]).get(run.head, []), strict=False):
        if not outcome.ok:
            cause, advice = "the head cannot fetch the node's metrics", f"Let the head reach its port {EXPORTER.port}."
            yield Symptom(
                "metrics-unreachable", (node,), cause, excerpt(outcome.complaint), advice, involves=[run.head]
            )


def _prometheus_faults(run: CheckRun) -> Iterator[Symptom]:
    """Ask Prometheus for alerts that were not delivered, and for files of metrics that an exporter refuses."""
    head, nodes = run.head, {run.label(node): node for node in run.nodes}
    scripts = [Script(past.query(each), 25) for each in (_UNDELIVERED, _UNREADABLE)]
    for undelivered, unreadable in run.ask_many(lambda _: scripts, [head]).values():
        if not (undelivered.ok and unreadable.ok):
            said, fix = excerpt(undelivered.complaint or unreadable.complaint), (restart(PROMETHEUS.unit),)
            yield Symptom("prometheus-silent", (head,), "Prometheus answers no query", said, commands=fix)
            return
        for each in past.results(undelivered.stdout):
            cause = f"no alert has got through by {each['metric']['integration']} in the last minute"
            advice = (
                f"`journalctl -u {ALERTMANAGER.unit}` on the head shows why. Check `alert_webhook` or `alert_mail`."
            )
            yield Symptom("alerts-undelivered", (head,), cause, advice=advice, is_cause=True, severity="warning")
        for node in filter(None, (nodes.get(each["metric"].get("node")) for each in past.results(unreadable.stdout))):
            cause, advice = "the exporter refuses a file of metrics", f"`journalctl -u {EXPORTER.unit}` shows which."
            yield Symptom(
                "metrics-unreadable", (node,), cause, "", advice, (restart(COLLECTOR.unit),), severity="warning"
            )


def _closed_receivers(run: CheckRun) -> Iterator[Symptom]:
    """Yield a warning for each receiver of alerts to which the head cannot connect.

    Nothing is sent to it. The warning names its setting and not its host, which may be a secret.
    """
    for setting, (host, port) in run.settings[MonitoringSettings].receivers().items():
        connect = sh("timeout $((5 * PACE)) bash -c ': <>\"$0\"' {path}", path=f"/dev/tcp/{host}/{port}")
        if not run.on(run.head, connect).ok:
            cause = f"the head cannot connect to the server of `{setting}`, so it can send no alert there"
            advice = "Check the setting's host and port, and that the head reaches them without a proxy."
            yield Symptom("alerts-undelivered", (run.head,), cause, advice=advice, is_cause=True, severity="warning")


CHECK = Check(
    "monitoring",
    _monitoring,
    needs=("accounts", "scratch", "ports", "packets"),
    stages=("monitoring",),
    applies=lambda survey: has_exporters(survey.cluster),
    order=995,
)
DIAGNOSIS = Diagnosis((CHECK,))
