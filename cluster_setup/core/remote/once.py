"""Do a piece of work once, however many nodes or checks ask for its result."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from gevent.lock import RLock

T = TypeVar("T")


class Once:
    """Remembers each result by its key. Whoever asks while it is being worked out waits. An error is not kept."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, RLock] = defaultdict(RLock)
        self._results: dict[Hashable, Any] = {}

    def __call__(self, key: Hashable, work: Callable[[], T]) -> T:
        with self._locks[key]:
            if key not in self._results:
                self._results[key] = work()
        result: T = self._results[key]
        return result
