"""What the commands report. The field names are those of the JSON output, and so part of the public contract."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from cluster_setup.core.names import fold
from cluster_setup.core.shell import Shell

Transport = Literal["rdma", "sockets", "other", ""]
"""How a job's nodes communicated.

Other: neither was seen, as on an accelerator's own network. Empty: the job had one node, or no result.
"""


@dataclass(frozen=True)
class Change:
    node: str
    stage: str
    what: str
    diff: str = ""


@dataclass(frozen=True)
class Command:
    """A command that a fix asks the administrator to run."""

    nodes: tuple[str, ...]
    """The nodes on which root is to run it. If there are none, it is for the controller."""
    command: Shell

    def __str__(self) -> str:
        return f"On {fold(self.nodes)}, as root: {self.command}" if self.nodes else f"Run: {self.command}"


@dataclass(frozen=True, kw_only=True)
class Finding:
    """An error or a warning, with its cause and its fix."""

    id: str
    severity: Literal["error", "warning"] = "error"
    nodes: tuple[str, ...]
    """The nodes at fault, not those that suffer."""
    cause: str
    """What is wrong. It leaves out the names of `nodes`, so that equal findings can be merged."""
    evidence: str = ""
    fix: str
    commands: tuple[Command, ...] = ()
    """The commands in `fix`, in order."""
    check: str = ""
    consequences: tuple["Finding", ...] = ()
    """The findings that follow from this one."""


@dataclass(frozen=True)
class Cell:
    """The result of one check on one node."""

    check: str
    node: str
    status: Literal["passed", "failed", "warning", "skipped"]
    reason: str = ""


@dataclass(frozen=True)
class Link:
    """The measured speed from one node to another."""

    source: str
    target: str
    latency_us: float
    """The time of a round trip."""
    bandwidth_mb_s: float


@dataclass(frozen=True, kw_only=True)
class JobResult:
    """One program of the smoke job, started by one launcher."""

    program: str
    env: str | None
    image: str | None = None
    """The container image that its ranks ran in."""
    launcher: str
    nodes: tuple[str, ...]
    status: Literal["passed", "failed", "skipped"]
    reason: str = ""
    backend: str = ""
    """The library that carried its all-reduces."""
    transport: Transport = ""
    """How its all-reduces were seen to travel between the nodes."""
    world_size: int | None = None
    losses: tuple[float, ...] = ()
    latency_us: float | None = None
    bandwidth_mb_s: float | None = None
    """This and `latency_us` are None unless several ranks have exchanged data."""

    @property
    def label(self) -> str:
        """The program, and where it comes from."""
        source = f"image {self.image}" if self.image else self.env
        return f"{self.program} ({source})" if source else self.program

    @property
    def speed(self) -> str:
        """The figures of its all-reduces, or "" if none were measured."""
        if self.latency_us is None or self.bandwidth_mb_s is None:
            return ""
        return f"all-reduce {self.latency_us:.0f} µs, {self.bandwidth_mb_s:.0f} MB/s"


@dataclass(frozen=True)
class SmokeResult:
    ok: bool
    user: str
    jobs: tuple[JobResult, ...]


@dataclass
class Report:
    """The result of one command."""

    changes: list[Change] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Messages that are worth knowing but call for no action."""
    smoke: SmokeResult | None = None
    checks: list[Cell] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not has_error(self.findings)


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Fold findings that differ only in node and evidence into one, and put errors first."""
    alike: dict[Finding, list[Finding]] = defaultdict(list)
    for finding in findings:
        alike[replace(finding, nodes=(), evidence="", consequences=())].append(finding)
    return sorted(map(_as_one, alike.values()), key=lambda finding: finding.severity != "error")


def _as_one(findings: list[Finding]) -> Finding:
    """Merge equal findings. If their evidence differs, keep that of the first few nodes, each after its name."""
    shown = {finding.evidence: finding.nodes for finding in reversed(findings)}
    parts = [f"{fold(nodes)}: {evidence}" for evidence, nodes in reversed(shown.items()) if evidence]
    nodes = tuple(dict.fromkeys(node for finding in findings for node in finding.nodes))
    return replace(findings[0], nodes=nodes, evidence="\n".join(parts[:4]) if len(shown) > 1 else findings[0].evidence)
