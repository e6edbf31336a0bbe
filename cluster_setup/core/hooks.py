"""Hooks, by which features contribute to a file or a decision whose owner does not know them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar


@dataclass(frozen=True)
class Contribution:
    """One feature's answer to one hook. The feature lists it under `hooks`."""

    hook: "Hook[Any, Any]"
    answer: Callable[[Any], Iterable[Any]]


class Subject(Protocol):
    """What a hook is asked about: a cluster, a survey, one node's context or a run of checks."""

    @property
    def contributions(self) -> Sequence[Contribution]: ...


S = TypeVar("S", bound=Subject)
T = TypeVar("T")


class Hook(Generic[S, T]):
    """A question about a subject of type S, which any feature may answer with items of type T."""

    def add(self, answer: Callable[[S], Iterable[T]]) -> Contribution:
        """Return a contribution that answers this hook by calling `answer` with the subject."""
        return Contribution(self, answer)

    def always(self, *items: T) -> Contribution:
        """Return a contribution that answers this hook with the same items for every subject."""
        return self.add(lambda _: items)

    def gather(self, subject: S) -> Iterator[T]:
        """Yield all features' answers, in the order of the features."""
        for contribution in subject.contributions:
            if contribution.hook is self:
                yield from contribution.answer(subject)


def require_distinct(kind: str, names: Iterable[object]) -> None:
    """Raise TypeError if two features use one name, where the second would silently take the first's place."""
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise TypeError(f"more than one feature has the {kind} {twice[0]}")
