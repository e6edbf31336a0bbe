"""The alerts that are firing."""

import json
from dataclasses import dataclass

from cluster_setup.client.monitoring import DIRECTORY, prometheus_api
from cluster_setup.core.shell import Shell, sh


@dataclass(frozen=True, order=True)
class Alert:
    name: str
    node: str
    summary: str
    cause: str
    fix: str


def alerts_script() -> Shell:
    """Return shell text for the head that prints Prometheus's alerts, or nothing if we run none there."""
    ask = prometheus_api("alerts", seconds=2)
    return sh("[ ! -e {conf} ] || {ask} 2>/dev/null || true", conf=f"{DIRECTORY}/prometheus.yml", ask=ask)


def parse_alerts(answer: str) -> list[Alert] | None:
    """Return the firing alerts, or None if Prometheus has not answered."""
    try:
        firing = (each for each in json.loads(answer)["data"]["alerts"] if each["state"] == "firing")
        texts = (each["labels"] | each["annotations"] for each in firing)
        return sorted(Alert(*(each[key] for key in ("alertname", "node", "summary", "cause", "fix"))) for each in texts)
    except (ValueError, LookupError, TypeError):
        return None
