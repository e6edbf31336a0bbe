"""Whether a job hangs, and which of its ranks the others wait for."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cluster_setup.client.watcher.directory import End
from cluster_setup.client.watcher.frames import Stack, where
from cluster_setup.client.watcher.history import Incident
from cluster_setup.client.watcher.ranks import Placed, named, nodes_of
from cluster_setup.client.watcher.sample import Sample

_IF_ENDED = "If healthy work can be this quiet, give a longer --hang-after."
_IF_LEFT = "The job is left running. Under Slurm, `cluster-setup stacks` shows all ranks, and `cancel` ends it."
_DOING = {"stopped": "stopped by a signal", "blocked": "blocked on a disk, a mount or a driver"}


class _Blame(NamedTuple):
    ranks: Sequence[Placed]
    stack: Stack
    sentence: str


def by_stack(samples: Sequence[Sample]) -> list[list[Sample]]:
    """Group the ranks that are at the same place. The group that is likeliest to hold up the others comes first.

    That is one which is stopped, then one which waits for nobody, then the smallest. Of two that both wait in
    collectives, the one that is further down the script has skipped something.
    """
    groups: dict[tuple[bool, bool, Stack], list[Sample]] = defaultdict(list)
    for each in sorted(samples, key=lambda each: each.rank):
        groups[each.state != "stopped", each.waits, tuple(each.stack)].append(each)
    order = sorted(groups, key=lambda key: (*key[:2], len(groups[key]), [-each.line for each in key[2] if each.is_own]))
    return [groups[key] for key in order]


def find_hang(samples: Sequence[Sample], ended: Sequence[End], patience: int, is_fatal: bool) -> Incident | None:
    """Return the hang, given a fresh sample of every rank that has not ended."""
    if not samples or min(each.quiet for each in samples) < patience:
        return None
    # Ranks that all keep waking may only have little to do.
    if all(each.asleep < patience for each in samples):
        return None
    stopped = [each for each in samples if each.state == "stopped"]
    waiting = [each for each in samples if each.waits and each.state != "stopped"]
    absent = stopped or [each for each in samples if not each.waits]
    # A rank that spins outside a collective may be waiting for its device, which works.
    if not absent and any(each.state == "running" and not each.in_collective for each in waiting):
        return None
    if not (is_fatal or stopped or waiting):  # It may be a server, or a shell that keeps an allocation.
        return None
    unseen, blamed = round(min(each.quiet for each in samples)), _blame(samples, absent, ended)
    others = [group for group in by_stack(waiting) if group[0] not in blamed.ranks]
    telling = [*(frame for frame in blamed.stack[:-1] if frame.is_own), *blamed.stack[-1:]]
    evidence = [
        *(f"{frame.place} in {frame.function}" for frame in telling[-8:]),
        *(f"Waiting{_at(group[0])}: {named(group)}" for group in others[:3]),
    ]
    return Incident(
        kind="hang",
        nodes=nodes_of(blamed.ranks),
        ranks=sorted(each.rank for each in blamed.ranks),
        where=where(blamed.stack),
        cause=f"The job has made no progress for {unseen} s. {blamed.sentence}",
        evidence="\n".join(evidence),
        fix=_IF_ENDED if is_fatal else _IF_LEFT,
        unseen=unseen,
        is_fatal=is_fatal,
    )


def find_unseen_hang(fresh: Sequence[Sample], stale: Sequence[Sample], patience: int) -> Incident | None:
    """Return a hang on ranks whose samplers have fallen silent. They may be at work, so the job is not ended for it."""
    if not fresh or not all(each.waits and each.quiet >= patience for each in fresh):
        return None
    return Incident(
        kind="hang",
        nodes=nodes_of(stale),
        ranks=sorted(each.rank for each in stale),
        cause=f"The job has waited {min(each.quiet for each in fresh):.0f} s for {named(stale)}, which cannot be seen.",
        fix="The share may hang there, or the node be frozen. The job is left running.",
        is_fatal=False,
    )


def _blame(samples: Sequence[Sample], absent: Sequence[Sample], ended: Sequence[End]) -> _Blame:
    """Blame the `absent` ranks, which wait for nobody; or else those that have ended, or the odd ones."""
    odd, *others = by_stack(absent or samples)
    first = odd[0]
    if absent and len(odd) == len(samples) > 1 and first.state != "stopped":
        return _Blame([], first.stack, f"Every rank is stuck{_at(first)}.")
    if absent:
        doing = f"{'is' if len(odd) == 1 else 'are'} {_DOING.get(first.state, 'stuck')}"
        return _Blame(odd, first.stack, f"{named(odd, 'R')} {doing}{_at(first)}.")
    if ended:
        return _Blame(ended, (), f"{named(ended, 'R')} ended while the others still wait.")
    if others:
        return _Blame(odd, first.stack, f"{named(odd, 'R')} went to another collective than the rest{_at(first)}.")
    # On a device a collective returns at once, so its ranks show only the later line at which they wait for it.
    causes = "The network may have failed, or one rank have skipped an earlier collective."
    return _Blame([], first.stack, f"Every rank waits in the same collective{_at(first)}. {causes}")


def _at(sample: Sample) -> str:
    return f" at {sample.where}" if sample.where else ""
