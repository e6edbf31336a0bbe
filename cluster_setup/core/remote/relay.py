"""Pass one big item from node to node, so that N copies take log N rounds."""

from collections.abc import Callable, Collection

from gevent.event import Event

from cluster_setup.core.remote.failures import NodeError

Source = str | None
"""The address of a node that has the item. None: wherever it comes from outside the cluster."""

_ATTEMPTS = 3


class Relay:
    """Schedules the copies of one item. A source sends to one receiver at a time, which then becomes a source.

    A failed copy does not tell which end was at fault. So the receiver tries another source, and the first one is
    dropped if that works, or if it no longer answers the controller.
    """

    def __init__(self, origin: Source, is_reachable: Callable[[str], bool]) -> None:
        self._sources: list[str] = [origin] if origin else []
        self._sending: set[Source] = set()
        self._is_reachable = is_reachable
        self._changed = Event()

    def receive(self, receiver: str, copy: Callable[[str], object], fetch: Callable[[], object] | None = None) -> None:
        """Call `copy` with the address of one source after another, until it succeeds or none is left.

        `fetch` gets the item from outside the cluster. It is called only while no node has it.
        """
        errors: dict[Source, NodeError] = {}
        while len(errors) < _ATTEMPTS and (free := self._await_free(errors, bool(fetch))):
            source = free[0]
            self._sending.add(source)
            try:
                if source:
                    copy(source)
                elif fetch:
                    fetch()
            except NodeError as error:
                if error.id == "unreachable":
                    raise
                errors[source] = error
                if source and not self._is_reachable(source):
                    self._drop([source])
            else:
                self._drop(errors)
                self._sources.insert(0, receiver)
                return
            finally:
                self._sending.remove(source)
                self._changed.set()
        raise next(iter(errors.values()), _no_source())

    def _await_free(self, tried: Collection[Source], from_outside: bool) -> list[Source]:
        """Return the idle sources not yet tried. A copy that is under way may yield one, so wait for it."""
        while True:
            sources: list[Source] = [*self._sources] or ([None] if from_outside else [])
            free = [source for source in sources if source not in self._sending and source not in tried]
            if free or not self._sending:
                return free
            self._changed.clear()
            self._changed.wait()

    def _drop(self, sources: Collection[Source]) -> None:
        self._sources = [source for source in self._sources if source not in sources]


def _no_source() -> NodeError:
    fix = "Bring those nodes back, then provision again."
    return NodeError("the nodes that were to send the copy have stopped answering", fix=fix)
