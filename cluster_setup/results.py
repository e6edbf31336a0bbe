"""What the commands report. The field names are those of the JSON output, and so part of the public contract."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True)
class Change:
    node: str
    stage: str
    what: str
    diff: str = ""


@dataclass(frozen=True, kw_only=True)
class Finding:
    id: str
    severity: Literal["error", "warning"] = "error"
    nodes: tuple[str, ...]
    """The nodes at fault, not those that suffer."""
    cause: str
    evidence: str = ""
    fix: str


@dataclass(frozen=True, kw_only=True)
class JobResult:
    """One program of the smoke job, started by one launcher."""

    program: str
    env: str | None
    launcher: str
    nodes: tuple[str, ...]
    status: Literal["passed", "failed", "skipped"]
    reason: str = ""
    world_size: int | None = None
    losses: tuple[float, ...] = ()
    latency_us: float | None = None
    bandwidth_mb_s: float | None = None


@dataclass(frozen=True)
class SmokeResult:
    ok: bool
    user: str
    jobs: tuple[JobResult, ...]


@dataclass
class Report:
    changes: list[Change] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What is worth knowing but calls for no action."""
    smoke: SmokeResult | None = None

    @property
    def ok(self) -> bool:
        return not has_error(self.findings)


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Fold findings that differ only in node and evidence into one, and put errors first."""
    folded: dict[Finding, Finding] = {}
    for finding in findings:
        key = replace(finding, nodes=(), evidence="")
        first = folded.get(key, finding)
        folded[key] = replace(first, nodes=tuple(dict.fromkeys(first.nodes + finding.nodes)))
    return sorted(folded.values(), key=lambda finding: finding.severity != "error")
