"""The shape of a check, and of what it can say."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from cluster_setup.core.results import Command, Finding
from cluster_setup.core.shell import Shell, sh
from cluster_setup.core.survey import Survey

if TYPE_CHECKING:
    from cluster_setup.core.diagnosis.check_run import Exam

PROVISION = Command((), sh("cluster-setup provision"))
"""Stands for provisioning again, with the inventory that is being verified."""


@dataclass(frozen=True)
class Symptom:
    """A finding, before it is known what it follows from."""

    id: str
    nodes: tuple[str, ...]
    cause: str
    evidence: str = ""
    advice: str = ""
    commands: tuple[Shell | Command, ...] = ()
    """Shell text is for root on each of `nodes`."""
    root: bool = False
    """Whether `cause` is the fault itself, and so follows from no other."""
    involves: Collection[str] = ()
    """Other nodes, a fault on which would explain it."""
    lingers: bool = False
    """Whether it outlasts its cause, so that its own commands are needed even if it only follows from another."""
    severity: Literal["error", "warning"] = "error"
    check: str = ""

    @classmethod
    def of(cls, finding: Finding, check: str = "") -> "Symptom":
        told = finding.id, finding.nodes, finding.cause, finding.evidence, finding.fix
        return cls(*told, severity=finding.severity, check=check)


@dataclass(frozen=True)
class Skipped:
    nodes: Collection[str]
    reason: str


Observations = Iterable[Symptom | Skipped]


@dataclass(frozen=True)
class Check:
    """A node of which it says nothing has passed."""

    name: str
    run: Callable[["Exam"], Observations]
    needs: tuple[str, ...] = ()
    """Checks whose failure can make this one fail."""
    stages: tuple[str, ...] = ()
    """Stages whose drift can make it fail."""
    applies: Callable[[Survey], object] = lambda survey: True
