"""All the nodes of a run."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from gevent.pool import Pool
from gevent.queue import Queue
from pyinfra.api.config import Config
from pyinfra.api.inventory import Inventory
from pyinfra.api.state import State

from cluster_setup.engine import host_keys
from cluster_setup.engine.failures import NodeError
from cluster_setup.engine.remote import Remote
from cluster_setup.engine.tunnel import Tunnel
from cluster_setup.inventory import Cluster

T = TypeVar("T")

PARALLEL = 128


def new_state(inventory: Inventory, check_for_changes: bool = False) -> State:
    return State(inventory, Config(PARALLEL=min(len(inventory), PARALLEL)), check_for_changes=check_for_changes)


class Fleet:
    def __init__(self, cluster: Cluster, inventory: Inventory) -> None:
        self._remotes = {node.name: Remote(node.name, inventory.get_host(node.host), self) for node in cluster.nodes}
        host_keys.prepare([remote.host for remote in self._remotes.values()])
        self.tunnel: Tunnel | None = None
        """To be opened on each connection."""
        self.pace = 1
        """How many times slower than usual the nodes are, when emulated or heavily loaded."""
        self._holders: dict[Hashable, Queue[str | None]] = {}

    def __getitem__(self, name: str) -> Remote:
        return self._remotes[name]

    def each(self, names: Iterable[str], work: Callable[[Remote], T]) -> tuple[dict[str, T], dict[str, NodeError]]:
        """Work on the nodes at once. Return the results, and the errors of those that failed, in the order given."""

        def attempt(name: str) -> tuple[str, T | NodeError]:
            try:
                return name, work(self[name])
            except NodeError as error:
                return name, error

        answers = Pool(PARALLEL).map(attempt, list(names))
        return (
            {name: answer for name, answer in answers if not isinstance(answer, NodeError)},
            {name: answer for name, answer in answers if isinstance(answer, NodeError)},
        )

    @contextmanager
    def relay(self, item: Hashable, receiver: str, origin: str | None = None) -> Iterator[str | None]:
        """Wait for a node that holds `item` and is not busy sending it, and yield its address.

        A receiver becomes a holder, so N copies take log N rounds. With no `origin`, the first receiver is given None
        and must fetch the item from outside the cluster.
        """
        if item not in self._holders:
            self._holders[item] = Queue(items=[origin])
        holders = self._holders[item]
        holder = holders.get()
        try:
            yield holder
        except NodeError:
            holders.put(holder)
            raise
        holders.put(receiver)
        if holder is not None:
            holders.put(holder)

    def close(self) -> None:
        for remote in self._remotes.values():
            remote.close()
