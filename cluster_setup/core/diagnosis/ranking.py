"""From many symptoms to few findings: one for each fault, with what follows from it folded under it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from cluster_setup.core.diagnosis.check import PROVISION, Check, Symptom
from cluster_setup.core.names import fold
from cluster_setup.core.results import Command, Finding
from cluster_setup.core.shell import Shell

REACH, DRIFT = "reach", "drift"
_MOST_INVESTIGATED = 3

_ByCheck = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Drift:
    """A node's differences from the inventory in one stage."""

    stage: str
    symptom: Symptom


@dataclass
class _Fault:
    """One finding in the making: its leading symptom, and the drift and symptoms that go with it."""

    lead: Symptom
    order: int
    drifts: list[Symptom] = field(default_factory=list)
    consequences: list[Symptom] = field(default_factory=list)

    @property
    def symptoms(self) -> list[Symptom]:
        return [self.lead, *self.consequences]


def rank(
    symptoms: Iterable[Symptom],
    drifts: Sequence[Drift],
    checks: Sequence[Check],
    provision: Shell,
    investigate: Callable[[Symptom, Sequence[Symptom]], Symptom] = lambda symptom, edits: symptom,
) -> list[Finding]:
    """Return one finding for each fault: errors first, and then from causes to effects.

    `checks` must be ordered from causes to effects. `provision` is the command line that provisions this cluster.
    `investigate` is given each of the first few errors, with the edits of our files that go with it. It returns that
    symptom, or one with a likelier cause.
    """
    order = {name: index for index, name in enumerate([REACH, *(check.name for check in checks), DRIFT])}
    stages = {check.name: check.stages for check in checks}
    overruled = {check.name: check.overrules for check in checks}
    needs = _transitive_needs(checks)
    faults: list[_Fault] = []

    def own_drift(symptom: Symptom) -> list[Drift]:
        related = (drift for drift in drifts if drift.stage in stages.get(symptom.check, ()))
        return [drift for drift in related if set(drift.symptom.nodes) & set(symptom.nodes)]

    claimed: list[Drift] = []
    for symptom in sorted(symptoms, key=lambda each: (order[each.check], not each.is_cause)):
        own = own_drift(symptom) if symptom.severity == "error" else []
        # An edited file is a root cause, so a symptom that it explains follows from no other fault.
        independent = symptom.is_cause or any(drift.symptom.is_cause and drift not in claimed for drift in own)
        fault = next(
            (each for each in reversed(faults) if _explains(each, symptom, needs, overruled, independent)), None
        )
        if fault is None and not symptom.is_cause:
            fault = next((each for each in faults if any(drift.symptom in each.drifts for drift in own)), None)
        if fault is None and not independent and not own:
            elsewhere = (drift for drift in drifts if drift.symptom.is_cause and drift not in claimed)
            for drift in elsewhere:
                if drift.stage in stages.get(symptom.check, ()) and set(drift.symptom.nodes) & set(symptom.involves):
                    fault = _Fault(drift.symptom, order[symptom.check], [drift.symptom])
                    faults.append(fault)
                    claimed.append(drift)
                    break
        if fault:
            fault.consequences.append(symptom)
        else:
            faults.append(fault := _Fault(symptom, order[symptom.check]))
        fault.drifts += [drift.symptom for drift in own if drift not in claimed]
        claimed += own

    for drift in drifts:
        if drift not in claimed:
            fault = next(
                (
                    each
                    for each in faults
                    if drift.symptom in each.drifts or _causes_drift(each, drift, stages, overruled)
                ),
                None,
            )
            if fault:
                fault.drifts.append(drift.symptom)
            else:
                faults.append(_Fault(drift.symptom, order[DRIFT], [drift.symptom]))
    faults = _merged(faults)
    faults.sort(key=lambda fault: (fault.lead.severity != "error", not fault.lead.nodes, fault.order))
    for fault in (fault for fault in faults[:_MOST_INVESTIGATED] if fault.lead.severity == "error"):
        fault.lead = investigate(fault.lead, [each for each in fault.drifts if each.is_cause])
    return [_finding(fault, provision) for fault in faults]


def _transitive_needs(checks: Sequence[Check]) -> dict[str, set[str]]:
    """Return, for each check, all the checks that it needs, directly or not."""
    needs: dict[str, set[str]] = {}
    for check in checks:
        needs[check.name] = {REACH, *check.needs, *(far for near in check.needs for far in needs.get(near, ()))}
    return needs


def _overrules(lead: Symptom, check_or_stage: str, overruled: _ByCheck) -> bool:
    return lead.check == REACH or check_or_stage in overruled.get(lead.check, ())


def _explains(
    fault: _Fault, symptom: Symptom, needs: dict[str, set[str]], overruled: _ByCheck, independent: bool
) -> bool:
    """Return whether the symptom follows from the fault, or is the same fault seen again."""
    lead = fault.lead
    if lead.severity != "error":
        return False
    same_node = bool(set(lead.nodes) & set(symptom.nodes))
    if same_node and (
        (lead.check, lead.id) == (symptom.check, symptom.id) or _overrules(lead, symptom.check, overruled)
    ):
        return True
    # Two checks that end at the same remedy have found the same fault.
    if symptom.commands and (lead.nodes, lead.commands) == (symptom.nodes, symptom.commands):
        return True
    earlier = {each.check for each in fault.symptoms} & {*needs.get(symptom.check, ()), symptom.check}
    return not independent and bool(earlier) and (same_node or bool(set(lead.nodes) & set(symptom.involves)))


def _causes_drift(fault: _Fault, drift: Drift, stages: _ByCheck, overruled: _ByCheck) -> bool:
    """Return whether the drift follows from the fault."""
    lead, nodes = fault.lead, set(drift.symptom.nodes)
    if lead.severity != "error":
        return False
    if nodes & set(lead.nodes) and (_overrules(lead, drift.stage, overruled) or not drift.symptom.is_cause):
        return True
    # One node's fault can make others drift, as when a key on the head is replaced and their copies no longer match.
    wide = [each for each in fault.symptoms if each.is_cause or not drift.symptom.is_cause]
    return any(drift.stage in stages.get(each.check, ()) and nodes <= set(each.involves) for each in wide)


def _merged(faults: list[_Fault]) -> list[_Fault]:
    """Merge the faults that are the same but for their nodes."""
    merged: dict[object, _Fault] = {}
    for fault in faults:
        lead = fault.lead
        first = merged.setdefault((lead.id, lead.cause, lead.commands, lead.severity, bool(fault.drifts)), fault)
        if first is not fault:
            first.lead = replace(first.lead, nodes=tuple(dict.fromkeys(first.lead.nodes + lead.nodes)))
            first.consequences += fault.consequences
            first.drifts += fault.drifts
    return list(merged.values())


def _commands(symptom: Symptom) -> list[Command]:
    return [each if isinstance(each, Command) else Command(symptom.nodes, each) for each in symptom.commands]


def _finding(fault: _Fault, provision: Shell) -> Finding:
    lead, evidence = fault.lead, [fault.lead.evidence]
    advice, commands = lead.advice, _commands(lead)
    if lead.check != DRIFT and fault.drifts:
        evidence += dict.fromkeys(
            f"{fold(each.nodes)}: {each.cause}"
            for each in list(dict.fromkeys(fault.drifts))[:4]
            if each.cause != lead.cause
        )
        if not lead.is_cause and PROVISION not in commands and any(each.commands for each in fault.drifts):
            advice, commands = "", []
    # The same fault may have struck other users, each of whom needs a command of their own.
    repeats = (each for each in fault.consequences if each.is_cause and (each.check, each.id) == (lead.check, lead.id))
    commands += [command for repeat in repeats for command in _commands(repeat)]
    commands += [PROVISION] if any(PROVISION in each.commands for each in fault.drifts) else []
    commands += [
        command for each in fault.consequences if each.outlasts_cause and commands for command in _commands(each)
    ]
    commands = list(dict.fromkeys(commands))
    commands = [Command((), provision) if command == PROVISION else command for command in commands]
    return replace(
        _bare_finding(lead),
        evidence="\n".join(filter(None, evidence)),
        fix="\n".join(filter(None, [advice, *map(str, commands)])),
        commands=tuple(commands),
        consequences=tuple(map(_bare_finding, fault.consequences)),
    )


def _bare_finding(symptom: Symptom) -> Finding:
    return Finding(
        id=symptom.id,
        severity=symptom.severity,
        nodes=symptom.nodes,
        cause=symptom.cause,
        evidence=symptom.evidence,
        fix="",
        check=symptom.check,
    )
