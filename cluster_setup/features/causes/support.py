"""The file of `verify --support`: the report and all the evidence, for someone who cannot reach the cluster."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timezone
from importlib.metadata import version

from cluster_setup.core.results import Report
from cluster_setup.core.survey import Survey
from cluster_setup.features.causes import wording
from cluster_setup.features.causes.investigation import Case

VERSION = 1
"""The format's version. Within one version fields are only added."""
_FACTS = ("system", "kernel", "cores", "container", "address", "interface")
_MOST_DIFFERENCES = 200


def support_text(survey: Survey, report: Report, cases: Sequence[Case]) -> str:
    """Return the file. It has no setting's value, since any of them might be a secret."""
    content = {
        "version": VERSION,
        "cluster_setup": version("cluster-setup"),
        "time": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "head": survey.cluster.head.name,
        "settings_given": sorted(survey.settings.model_fields_set),
        "nodes": {name: {each: getattr(facts, each) for each in _FACTS} for name, facts in survey.facts.items()},
        "report": {"ok": report.ok, **asdict(report)},
        "evidence": [
            {
                "finding": case.symptom.id,
                "nodes": case.symptom.nodes,
                "said": case.said,
                "differences": [line for clue in case.clues[:_MOST_DIFFERENCES] for line in wording.evidence(clue)],
            }
            for case in cases
        ],
    }
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"
