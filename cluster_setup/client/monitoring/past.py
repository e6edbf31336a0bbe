"""What the head's Prometheus knows of the last week."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cluster_setup.client.head import Head
from cluster_setup.client.monitoring import PROMETHEUS_PORT, SCRAPE_SECONDS, prometheus_api
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import Shell, lines, sh, words
from cluster_setup.core.shell.sections import SECTION, sections

PERIODS = {"day": 86400, "week": 7 * 86400}
POINTS = 288

_PLOTS = {
    "Devices": {
        "installed": "sum(avg_over_time(cluster_slurm_devices[STEP])) > 0",
        "held": "sum(avg_over_time(cluster_slurm_held_devices[STEP])) and sum(cluster_slurm_devices) > 0",
        "busy": "sum(avg_over_time(cluster_device_use_ratio[STEP]))",
    },
    "Processors": {
        "installed": "sum(avg_over_time(cluster_slurm_processors[STEP]))",
        "held": "sum(avg_over_time(cluster_slurm_held_processors[STEP]))",
    },
    "Jobs": {
        "running": 'avg_over_time(cluster_slurm_jobs{state="running"}[STEP])',
        "waiting": 'avg_over_time(cluster_slurm_jobs{state="pending"}[STEP])',
    },
    "Nodes": {"answering": 'sum(avg_over_time(up{job="cluster-setup"}[STEP]))'},
    "Fullest disk, in %": {"used": "100 * max(max_over_time(cluster:disk_used:ratio[STEP]))"},
}
_HOURS = f"{SCRAPE_SECONDS} / 3600"
_USES = {
    "device_hours": f"sum by (user) (sum_over_time(cluster_user_devices[PERIOD])) * {_HOURS}",
    "processor_hours": f"sum by (user) (sum_over_time(cluster_user_processors[PERIOD])) * {_HOURS}",
    "busy": "avg_over_time(cluster:user_device_use:ratio[PERIOD])",
}

Curve = Sequence[tuple[float, float]]
"""Times and values."""


@dataclass(frozen=True)
class Use:
    """What one user has held."""

    device_hours: float = 0
    processor_hours: float = 0
    busy: float | None = None
    """The share of the time in which the held devices worked."""


@dataclass(frozen=True)
class Period:
    start: int
    end: int
    plots: Mapping[str, Mapping[str, Curve]]
    """The curves of each plot that has any, by their names."""
    uses: Mapping[str, Use]


def ask(head: Head) -> dict[str, Period]:
    """Return each of the `PERIODS`, or raise ClusterSetupError."""
    questions = (question for period in PERIODS for question in _questions(period))
    failure = "The head's Prometheus does not answer. It runs only with the setting `monitoring: true`."
    parts = sections(head.ask(lines(SECTION, sh('now=$(date +%s); section now; echo "$now"'), *questions), failure))
    try:
        return {period: _read(period, parts) for period in PERIODS}
    except (ValueError, LookupError, TypeError):
        raise ClusterSetupError(f"What answers on the head's port {PROMETHEUS_PORT} is not Prometheus.") from None


def query(expression: str, endpoint: str = "query", *options: Shell) -> Shell:
    return prometheus_api(endpoint, *options, words("--data-urlencode", f"query={expression}"))


def results(answer: str) -> list[dict[str, Any]]:
    return list(json.loads(answer)["data"]["result"])


def _questions(period: str) -> list[Shell]:
    seconds = PERIODS[period]
    step = seconds // POINTS
    span = sh("--data start=$((now - {seconds})) --data end=$now --data step={step}", seconds=seconds, step=step)
    asked = {
        f"{period} {title} {name}": query(expression.replace("STEP", f"{step}s"), "query_range", span)
        for title, curves in _PLOTS.items()
        for name, expression in curves.items()
    }
    asked |= {f"{period} {name}": query(each.replace("PERIOD", f"{seconds}s")) for name, each in _USES.items()}
    return [sh("section {name}; {command}", name=name, command=command) for name, command in asked.items()]


def _read(period: str, parts: Mapping[str, str]) -> Period:
    def curves(title: str) -> dict[str, Curve]:
        found = {name: results(parts[f"{period} {title} {name}"]) for name in _PLOTS[title]}
        return {name: [(float(t), float(v)) for t, v in each[0]["values"]] for name, each in found.items() if each}

    uses: dict[str, dict[str, float]] = {}
    for name in _USES:
        for each in results(parts[f"{period} {name}"]):
            uses.setdefault(each["metric"]["user"], {})[name] = float(each["value"][1])
    now, plots = int(parts["now"]), {title: drawn for title in _PLOTS if (drawn := curves(title))}
    return Period(now - PERIODS[period], now, plots, {user: Use(**values) for user, values in uses.items()})
