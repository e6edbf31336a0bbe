"""The types of a check and of its results."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import TYPE_CHECKING, Literal

from cluster_setup.core.hooks import Contribution
from cluster_setup.core.results import Command, Finding
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.survey import Survey

if TYPE_CHECKING:
    from cluster_setup.core.diagnosis.check_run import CheckRun

PROVISION = Command((), sh("cluster-setup provision"))
"""A placeholder in fixes, which `rank` replaces with the command that provisions the inventory being verified."""


@dataclass(frozen=True)
class Symptom:
    """A fault that a check has seen. `rank` makes it a finding, or the consequence of another."""

    id: str
    nodes: tuple[str, ...]
    cause: str
    evidence: str = ""
    advice: str = ""
    commands: tuple[Shell | Command, ...] = ()
    """The commands that fix it. Plain shell text is for root on each of `nodes`."""
    is_cause: bool = False
    """Whether `cause` is a root cause, and so follows from no other symptom."""
    involves: Collection[str] = ()
    """The other nodes on which a fault would explain it."""
    outlasts_cause: bool = False
    """Whether it outlasts its cause, so that its own commands are needed even if it only follows from another."""
    severity: Literal["error", "warning"] = "error"
    check: str = ""

    @classmethod
    def of(cls, finding: Finding, check: str = "") -> "Symptom":
        fields = finding.id, finding.nodes, finding.cause, finding.evidence, finding.fix
        return cls(*fields, severity=finding.severity, check=check)


@dataclass(frozen=True)
class Skipped:
    """The nodes on which a check could not be made, and why."""

    nodes: Collection[str]
    reason: str


Observations = Iterable[Symptom | Skipped]


class Phase(IntEnum):
    """The checks of a phase run at the same time, after those of the phase before."""

    NODES = auto()
    STEPS = auto()
    """Checks that start work through a scheduler. On an unfit node it would get stuck, or have the node drained."""
    LINKS = auto()
    """Checks that need the network to themselves."""
    TRAINING = auto()


@dataclass(frozen=True)
class Check:
    """One test of the cluster's behaviour. A node passes unless `run` yields a symptom or a skip for it."""

    name: str
    run: Callable[["CheckRun"], Observations]
    needs: tuple[str, ...] = ()
    """Checks whose failure can make this one fail."""
    stages: tuple[str, ...] = ()
    """Stages whose drift can make it fail."""
    applies: Callable[[Survey], object] = lambda survey: True
    phase: Phase = Phase.NODES
    order: int = 1000
    """Its place in its phase, from causes to effects. It must be higher than that of the checks which it needs."""
    blocks_training: bool = False
    """Whether a node that fails it is left out of the training job, which would only fail or hang for that reason."""
    overrules: tuple[str, ...] = ()
    """Checks and stages that cannot be judged on a node which fails it. Their faults there count as its effects."""
    supersedes: tuple[str, ...] = ()
    """The ids of preflight's findings that it finds too, and explains better."""
    concerns: str = ""
    """A pattern for the files, variables and settings that it depends on. A difference in one is a likelier cause."""
    replay: Callable[["CheckRun", str], Shell] | None = None
    """Returns its smallest step on one node, with a verbose flag, for the job user to run again after a failure."""


@dataclass(frozen=True)
class Diagnosis:
    """One feature's part in `verify`."""

    checks: tuple[Check, ...]
    hooks: tuple[Contribution, ...] = ()
    """The feature's answers to the hooks that only checks ask."""
