"""The `--json` object."""

import json
from dataclasses import asdict

from cluster_setup.core.results import Report


def as_json(report: Report) -> str:
    return json.dumps({"ok": report.ok, **asdict(report)}, indent=2)
