"""Differences from the inventory, blamed on the node at which they began."""

from collections.abc import Iterator, Mapping

from cluster_setup.core.diagnosis.check import PROVISION, Symptom
from cluster_setup.core.diagnosis.ranking import DRIFT, Drift
from cluster_setup.core.feature import stages_of
from cluster_setup.core.plan import Pending, Plan
from cluster_setup.core.results import Finding
from cluster_setup.core.survey import Survey
from cluster_setup.core.text import excerpt


def find_drift(survey: Survey, plans: Mapping[str, Plan]) -> Iterator[Drift]:
    """Yield each node's drift in each stage. Outdated lists of nodes are blamed on the node that has changed."""
    pending = {node: [each for each in plan.pending if not each.follows] for node, plan in plans.items()}
    outdated = [
        node for node in pending if any(each.resource.membership and each.resource.writes() for each in pending[node])
    ]
    # If the head's list is out of date and so are others, then a node has changed, and not the lists.
    widespread = survey.cluster.head.name in outdated and len(outdated) >= min(2, len(plans))
    changed = survey.changed_entries() if widespread else {}
    stages = dict.fromkeys(each.stage for needs in pending.values() for each in needs if each.resource.membership)
    for node, entries in changed.items():
        evidence = "\n".join(line[:200] for file, old, new in entries[:3] for line in _entry_evidence(file, old, new))
        cause = f"the node differs from what the cluster has on record, in {', '.join(file for file, _, _ in entries)}"
        symptom = Symptom(
            "drift-membership", (node,), cause, evidence, commands=(PROVISION,), is_cause=True, check=DRIFT
        )
        yield from (Drift(stage, symptom) for stage in stages)
    for node, needs in pending.items():
        needs = [each for each in needs if not (changed and each.resource.membership)]
        for stage in dict.fromkeys(each.stage for each in needs):
            yield _drift(node, stage, [each for each in needs if each.stage == stage])
        yield from (refusal_as_drift(survey, finding) for finding in plans[node].refusals)


def refusal_as_drift(survey: Survey, finding: Finding) -> Drift:
    """Return a finding by which `provision` would refuse a change, as drift of the stage that refuses."""
    stages = (stage.name for stage in stages_of(survey.cluster.features) if finding.id in stage.refusals)
    return Drift(next(stages, ""), Symptom.of(finding, DRIFT))


def _drift(node: str, stage: str, needs: list[Pending]) -> Drift:
    cause = f"the node differs from the inventory; provision would {', '.join(each.what for each in needs)}"
    evidence = "\n".join(excerpt("\n".join(changes), 8) for each in needs if (changes := _changed_lines(each.diff)))
    edited = any(not each.resource.volatile for each in needs)
    return Drift(
        stage, Symptom(f"drift-{stage}", (node,), cause, evidence, commands=(PROVISION,), is_cause=edited, check=DRIFT)
    )


def _changed_lines(diff: str) -> list[str]:
    return [line[:200] for line in diff.splitlines()[2:] if line.startswith(("+", "-"))]


def _entry_evidence(file: str, old: list[str], new: list[str]) -> list[str]:
    was, now = [line for line in old if line not in new], [line for line in new if line not in old]
    return [f"{file} has: {was[-1] if was else 'nothing'}", f"the node is: {now[-1] if now else 'nothing'}"]
