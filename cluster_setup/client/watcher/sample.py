"""What a rank's sampler tells of it, every few seconds."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from cluster_setup.client.watcher.frames import Frame, Stack, where

WINDOW = 5
"""The seconds that one sample covers."""


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One rank's state and progress. Times are counted on the rank's own node, so clocks need not agree."""

    rank: int
    node: str
    serial: int = 0
    state: str = "running"
    """running, sleeping, blocked or stopped."""
    stack: Stack = ()
    """The main thread's commonest stack. It is empty for a program that py-spy cannot read."""
    wait_channel: str = ""
    """The kernel's function in which the main thread mostly slept."""
    in_collective: bool = False
    waits: bool = False
    """Whether it seems to wait for other ranks, in a collective or otherwise."""
    quiet: float = 0
    """The seconds since it last showed a sign of progress."""
    asleep: float = 0
    """The seconds since its main thread last woke from a wait."""
    busy: Sequence[float] = ()
    """For each of the last windows in which it made steady progress, the share in which it waited for no other rank."""
    queued: float = 0
    """The share of those windows in which it had to wait for a processor."""
    lines: Mapping[str, float] = field(default_factory=dict)
    """The share of those windows that it spent at each of its commonest lines."""
    is_warned: bool = False
    """Whether the signal of `--signal` has been sent to one of its processes that handles it."""

    @property
    def where(self) -> str | None:
        return where(self.stack)

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Sample | None":
        try:
            stored = json.loads(text)
            known = {name: value for name, value in stored.items() if name in cls.__annotations__}
            return replace(cls(**known), stack=tuple(Frame(*frame) for frame in stored["stack"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            return None
