"""A job's history: its attempts, and the incidents that befell them. It is stored as one JSON object on each line."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime, timezone
from textwrap import indent
from typing import Any, ClassVar, Literal, TypeVar

from cluster_setup.core.text import printable

FILE = "history"
VERSION = 1
"""The format's version. Within one version fields and events are only added, and a reader passes over unknown ones."""
_TIME = "%Y-%m-%dT%H:%M:%SZ"
_PUBLIC = ("kind", "attempt", "time", "nodes", "ranks", "where", "cause", "evidence", "fix")
_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("attempt", "unseen", "is_fatal"), int),
    **dict.fromkeys(("nodes", "ranks"), (list, tuple)),
    "where": (str, type(None)),
}
"""The types of the stored fields that are not text."""

Kind = Literal["hang", "node", "killed", "memory", "error", "slow", "preempted"]


def now() -> str:
    return datetime.now(timezone.utc).strftime(_TIME)


@dataclass(frozen=True, kw_only=True)
class Event:
    name: ClassVar[str]
    attempt: int = 0
    time: str = field(default_factory=now)

    @property
    def moment(self) -> datetime:
        return datetime.strptime(self.time, _TIME).replace(tzinfo=timezone.utc)

    def as_line(self) -> str:
        return json.dumps({"version": VERSION, "event": self.name, **asdict(self)}) + "\n"


@dataclass(frozen=True, kw_only=True)
class Start(Event):
    """An attempt has begun."""

    name = "start"
    nodes: Sequence[str] = ()
    log: str = ""
    """The path of a batch job's output."""


@dataclass(frozen=True, kw_only=True)
class Incident(Event):
    name = "incident"
    kind: Kind
    nodes: Sequence[str] = ()
    ranks: Sequence[int] = ()
    where: str | None = None
    """The innermost line of the user's own code, as FILE:LINE."""
    cause: str
    evidence: str = ""
    fix: str = ""
    unseen: int = 0
    """For how many seconds it had lasted when it was found."""
    is_fatal: bool = True
    """Whether the attempt ends for it."""

    def as_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _PUBLIC}

    def as_text(self) -> str:
        return printable("\n".join(filter(None, [self.cause, indent(self.evidence, "  | "), self.fix])))


@dataclass(frozen=True, kw_only=True)
class Recovery(Event):
    """An incident that was only reported has passed."""

    name = "recovery"
    kind: Kind


@dataclass(frozen=True, kw_only=True)
class Refusal(Event):
    """The job does not start again."""

    name = "refusal"
    reason: str


E = TypeVar("E", bound=Event)


@dataclass(frozen=True)
class History:
    events: Sequence[Event] = ()

    @classmethod
    def parse(cls, text: str) -> "History":
        """Read the stored lines. One that a full disk or a dead node has cut short is passed over."""
        return cls([event for line in text.splitlines() for event in _parse(line)])

    @property
    def starts(self) -> list[Start]:
        return self._all(Start)

    @property
    def attempt(self) -> int:
        """The number of the latest attempt, or -1 before the first."""
        return max((start.attempt for start in self.starts), default=-1)

    @property
    def incidents(self) -> list[Incident]:
        """All incidents. The head and the job may each note why an attempt ended, and then the first counts."""
        found = self._all(Incident)
        return [each for each in found if not each.is_fatal or each is self.ending(each.attempt)]

    @property
    def ongoing(self) -> list[Incident]:
        """The latest attempt's incidents that have neither ended it nor passed."""
        found: dict[Kind, Incident] = {}
        for event in (each for each in self.events if each.attempt == self.attempt):
            if isinstance(event, Incident) and not event.is_fatal:
                found[event.kind] = event
            elif isinstance(event, Recovery):
                found.pop(event.kind, None)
        return list(found.values())

    @property
    def refusal(self) -> str:
        """Why no attempt follows the latest, if that has been decided."""
        return next((each.reason for each in self._all(Refusal) if each.attempt == self.attempt), "")

    def ending(self, attempt: int) -> Incident | None:
        """Return the incident that ended the attempt."""
        return next((each for each in self._all(Incident) if each.attempt == attempt and each.is_fatal), None)

    def lost_seconds(self, until: datetime) -> int:
        """Return the time from the onset of each failure until the next attempt, or else `until`."""
        starts = {start.attempt: start.moment for start in self.starts}
        return sum(
            each.unseen + max(0, int((starts.get(each.attempt + 1, until) - each.moment).total_seconds()))
            for each in self.incidents
            if each.is_fatal and each.kind != "preempted"
        )

    def _all(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]


def _parse(line: str) -> Iterator[Event]:
    """Yield the line's event. The job's user can write anything there, and `verify` reads it too."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        stored = json.loads(line)
        kind = {each.name: each for each in (Start, Incident, Recovery, Refusal)}[stored["event"]]
        event = kind(**{each.name: stored[each.name] for each in fields(kind) if each.name in stored})
        has_types = all(isinstance(value, _TYPES.get(name, str)) for name, value in vars(event).items())
        if stored["version"] <= VERSION and has_types and event.moment:
            yield event
