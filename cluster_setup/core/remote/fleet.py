"""All the nodes of a run."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from gevent.pool import Pool
from pyinfra.api.config import Config
from pyinfra.api.inventory import Inventory
from pyinfra.api.state import State

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.remote import host_keys
from cluster_setup.core.remote.failures import NodeError, unexpected
from cluster_setup.core.remote.once import Once
from cluster_setup.core.remote.relay import Relay
from cluster_setup.core.remote.remote import Remote
from cluster_setup.core.remote.tunnel import Tunnel
from cluster_setup.core.shell import sh

T = TypeVar("T")

PARALLEL = 128


def new_state(inventory: Inventory, check_for_changes: bool = False) -> State:
    """Make pyinfra's `State` for the inventory, which also gives each host its connector."""
    return State(inventory, Config(PARALLEL=min(len(inventory), PARALLEL)), check_for_changes=check_for_changes)


class Fleet:
    """A `Remote` for each node, by name, and what they share."""

    def __init__(self, cluster: Cluster, inventory: Inventory) -> None:
        self._remotes = {node.name: Remote(node.name, inventory.get_host(node.host), self) for node in cluster.nodes}
        host_keys.prepare([remote.host for remote in self._remotes.values()])
        self.tunnel: Tunnel | None = None
        """If set, it is opened on each new connection."""
        self.timeout_scale = 1
        """How many times slower than usual the nodes are, when emulated or heavily loaded."""
        self.names: dict[str, str] = {}
        """Each node's name, by its address on the cluster network."""
        self.once = Once()
        self._relays: dict[Hashable, Relay] = {}

    def __getitem__(self, name: str) -> Remote:
        return self._remotes[name]

    def each(self, names: Iterable[str], work: Callable[[Remote], T]) -> tuple[dict[str, T], dict[str, NodeError]]:
        """Work on the nodes at once. Return the results, and the errors of those that failed, in the order given.

        Whatever goes wrong with one node is that node's error. Only a `ClusterSetupError` of another kind, which is
        about the controller, is raised, and not before the other nodes have finished.
        """

        def attempt(name: str) -> tuple[str, T | ClusterSetupError]:
            try:
                return name, work(self[name])
            except ClusterSetupError as error:
                return name, error
            except Exception as error:
                return name, unexpected(error)

        results, errors = {}, {}
        for name, result in Pool(PARALLEL).map(attempt, list(names)):
            if isinstance(result, NodeError):
                errors[name] = result
            elif isinstance(result, ClusterSetupError):
                raise result
            else:
                results[name] = result
        return results, errors

    def relay(self, item: Hashable, origin: str | None) -> Relay:
        """Return the run's one relay for `item`. `origin` is the address of a node that has it already."""
        return self._relays.setdefault(item, Relay(origin, self._is_reachable))

    def _is_reachable(self, address: str) -> bool:
        try:
            return self[self.names[address]].run(sh("true"), timeout=10).ok
        except NodeError:
            return False

    def close(self) -> None:
        for remote in self._remotes.values():
            remote.close()
