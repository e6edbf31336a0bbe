"""Check that the nodes agree on the time. MUNGE's and Slurm's credentials expire within minutes."""

import time
from dataclasses import dataclass

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Remote
from cluster_setup.core.shell import sh
from cluster_setup.core.survey.answers import parsing

TOLERANCE = 5.0
"""The seconds by which two clocks may differ."""


@dataclass(frozen=True)
class Offset:
    """How many seconds a node's clock is ahead of the controller's. It is a range, since asking takes time."""

    least: float
    most: float

    def agrees(self, other: "Offset") -> bool:
        return self.least - TOLERANCE <= other.most and other.least - TOLERANCE <= self.most

    @property
    def middle(self) -> float:
        return (self.least + self.most) / 2


def reference(offsets: dict[str, Offset]) -> str:
    """Return the node with which most agree. In a tie, the one closest to the controller's clock wins."""
    return max(offsets, key=lambda node: (sum(map(offsets[node].agrees, offsets.values())), -abs(offsets[node].middle)))


def _measure(node: Remote) -> Offset:
    before = time.time()
    with parsing("date"):
        theirs = float(node.check(sh("date +%s.%N")))
    return Offset(theirs - time.time(), theirs - before)


def _agreement(run: CheckRun) -> Observations:
    offsets, errors = run.fleet.each(run.nodes, _measure)
    run.lost |= errors
    good = reference(offsets) if offsets else ""
    for node, offset in offsets.items():
        if not offset.agrees(offsets[good]):
            ahead = offset.middle - offsets[good].middle
            cause = f"the node's clock is {abs(ahead):.0f} s {'ahead of' if ahead > 0 else 'behind'} {good}'s"
            unit = run.facts[node].distro.chrony_unit
            sources = sh('echo {unit} is "$(systemctl is-active {unit})"; chronyc -n sources', unit=unit)
            evidence = run.on(node, sources).stdout.strip()
            step = sh("date --set {by} && systemctl try-restart {unit}", by=f"{-ahead:+.0f} seconds", unit=unit)
            if run.facts[node].container:
                yield Symptom("clock-skew", (node,), cause, "", "Set the clock of the container's host.", is_cause=True)
            else:
                yield Symptom("clock-skew", (node,), cause, evidence, commands=(step,), is_cause=True)


CHECK = Check("clocks", _agreement, stages=("time",), order=50)
DIAGNOSIS = Diagnosis((CHECK,))
