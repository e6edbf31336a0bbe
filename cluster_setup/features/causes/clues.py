"""From snapshots to differences, ranked by their bearing on the step that failed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from cluster_setup.core.diagnosis.explain.lines import Line
from cluster_setup.features.causes.record import Past
from cluster_setup.features.causes.snapshot import FILE_KINDS, Key, Snapshot

# What every step depends on, as a pattern for an item's kind and name.
_FUNDAMENTAL = re.compile(
    r"^(?!file |home |package |unit )"  # Only these kinds have items that mean nothing to a job.
    r"|ld\.so|bashrc|systemd/system|/etc/(pam\.d|security|nsswitch|environment|profile)"
    r"|^file /(dev/\w+|tmp|var/tmp)$"
)
_SET_ASIDE = re.compile(r"\.off(\.~\d+~)?(/|$)")
"""The paths that a fix from `verify` has set aside. They no longer have any effect."""
_PACKAGE_SECONDS = 120
"""A file that changed within so many seconds of a package is taken to have come with it."""

CHANGED, ODD, NAMED, CONCERNED = 4, 2, 4, 2
"""The weights of a change since the node last worked, of differing from its peers, of being named by the failing step,
and of belonging to what that step uses."""
_LIKELY, _LIKELY_IF_ALONE = CHANGED + ODD + CONCERNED, CHANGED + ODD


@dataclass(frozen=True)
class Clue:
    """One item in which a node differs from its peers or from its past. A value of None means that it is missing."""

    node: str
    key: Key
    value: str | None
    expected: str | None
    peer: str | None
    """A node that has the expected value. None: the node itself had it."""
    since: str
    """The event after which the item changed, such as "verify last passed". Empty if no change is known."""
    score: int
    has_bearing: bool
    """Whether the failing step names it or depends on it, as far as is known."""
    lines: tuple[Line, ...] = ()
    """The lines of a file that the peer lacks."""
    only_adds: bool = False
    """Whether the file would be like the peer's without those few lines."""


@dataclass(frozen=True)
class Step:
    """What is known of the step that failed."""

    concerns: str
    """A pattern for the names of what it depends on."""
    said: str
    """All that it and the logs have said, with the symptom on the first line."""
    touched: frozenset[str] = frozenset()
    """The paths that it was seen to use."""


def find_clues(
    node: str, own: Snapshot, peers: Mapping[str, Snapshot], are_healthy: bool, past: Past | None, step: Step
) -> list[Clue]:
    """Return the node's differences, the likeliest cause first, and of equals the newest.

    An item counts as harmless for being on a peer too only if the peers `are_healthy`.
    """
    others = [*peers.values(), *([past.snapshot] if past and past.snapshot else [])]
    keys = {
        key
        for each in (own, *others)
        for key in each.values
        if key.kind in own.kinds and not _SET_ASIDE.search(key.name)
    }
    clues = (clue for key in keys for clue in _clue(node, key, own, peers, are_healthy, past, step))
    found = _outermost(list(clues))
    return sorted(
        found, key=lambda clue: (-clue.score, clue.key.kind not in FILE_KINDS, -own.times.get(clue.key, 0), clue.key)
    )


def is_likely(clues: Sequence[Clue]) -> bool:
    """Return whether the first of these ranked clues may be called the likeliest cause."""
    best, second, *_ = [*(clue.score for clue in clues[:2]), 0, 0]
    return (best >= _LIKELY or best >= _LIKELY_IF_ALONE > second) and clues[0].has_bearing


def is_named(key: Key, text: str) -> bool:
    """Return whether the text names the item: by its whole name, or a file by the end of that."""
    names = [key.name, *([PurePosixPath(key.name).name] if key.kind in (*FILE_KINDS, "library") else [])]
    telling = (name for name in names if len(name) > 3 and (name == key.name or "." in name))
    return any(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", text) for name in telling)


def _clue(
    node: str, key: Key, own: Snapshot, peers: Mapping[str, Snapshot], are_healthy: bool, past: Past | None, step: Step
) -> Iterator[Clue]:
    """Yield the item as a scored clue, if it differs from all peers or has changed."""
    value = own.values.get(key)
    theirs = {name: each.values.get(key) for name, each in peers.items() if key.kind in each.kinds}
    is_odd = len(set(theirs.values())) == 1 and value not in theirs.values()
    has_changed = _has_changed(key, own, past, unlike=len(theirs) if is_odd else 0)
    if not (is_odd or has_changed) or _is_effect(key, value, step):
        return
    if "/__pycache__" in key.name and not (is_odd and value and None not in theirs.values()):
        return  # Python writes bytecode as it needs it.
    score = CHANGED * bool(has_changed)
    score += (ODD + (len(theirs) > 1)) * is_odd
    if has_changed is False:  # The node has worked with it.
        score -= ODD
    if are_healthy and value in theirs.values():  # Another node works with it.
        score -= CHANGED
    is_concerned = key.name in step.touched or (
        step.concerns and re.search(step.concerns, " ".join(key), re.IGNORECASE)
    )
    # Software that the peers do without matters only if the step uses it, or if it can take a library's place.
    is_extra = key.kind == "installed" and not any(theirs.values()) and ".so" not in key.name
    is_fundamental = bool(_FUNDAMENTAL.search(" ".join(key))) and not is_extra
    bearing = NAMED * is_named(key, step.said) + (CONCERNED if is_concerned else is_fundamental)
    before = past.snapshot.values.get(key) if past and past.snapshot else None
    peer, expected = next(iter(theirs.items())) if is_odd else (None, before)
    yield Clue(
        node, key, value, expected, peer, past.event if past and has_changed else "", score + bearing, bool(bearing)
    )


def _is_effect(key: Key, value: str | None, step: Step) -> bool:
    """Return whether the item only shows that a daemon is down, which is the very failure."""
    if key.kind == "unit":
        return key.name.rpartition(".")[0] in re.findall(r"[\w-]+", step.said.partition("\n")[0])
    return value is None and key.kind in ("daemon", "library", "listener", "cgroup")


def _has_changed(key: Key, own: Snapshot, past: Past | None, unlike: int) -> bool | None:
    """Return whether the item has changed since the node last worked, or None if that cannot be told.

    `unlike` is the number of peers that agree on another value. Without a record, the item's change time decides.
    """
    if past and past.snapshot and key.kind in past.snapshot.kinds:
        return own.values.get(key) != past.snapshot.values.get(key)
    # A file's removal changes its directory. So a directory's time counts only if it is unlike its peers.
    is_missing, parent = key not in own.values, Key(key.kind, str(PurePosixPath(key.name).parent))
    time = own.times.get(parent if is_missing and key.kind in FILE_KINDS else key)
    if not past or time is None:
        return None
    packages = (when for each, when in own.times.items() if each.kind == "package" and when > past.time)
    if time < past.time or (key.kind == "installed" and any(abs(time - when) < _PACKAGE_SECONDS for when in packages)):
        return False
    if is_missing:  # A single peer may have it for being the head.
        return True if unlike > 1 else None
    return None if own.values[key].endswith(" d") and not unlike else True


def _outermost(clues: list[Clue]) -> list[Clue]:
    """Leave out a directory that is new if a file in it is listed, and the files of one that is missing."""
    files = [clue for clue in clues if clue.key.kind in FILE_KINDS]
    missing = {clue.key.name for clue in files if clue.value is None}
    parents = {str(PurePosixPath(clue.key.name).parent) for clue in files if clue.value}

    def is_implied(clue: Clue) -> bool:
        if clue.value is None:
            return str(PurePosixPath(clue.key.name).parent) in missing
        return clue.expected is None and clue.key.name in parents

    return [clue for clue in clues if clue.key.kind not in FILE_KINDS or not is_implied(clue)]
