"""Whether the nodes have what their changes require."""

from collections import defaultdict

from gevent.lock import RLock

from cluster_setup.core.remote import Outcome, Remote, Script
from cluster_setup.core.resources.resource import Requirement


class RequirementResults:
    """Tests requirements, and shares a success among nodes that are alike, so that only one of them runs the script."""

    def __init__(self) -> None:
        self._locks: dict[tuple[Script, str], RLock] = defaultdict(RLock)
        self._first: dict[tuple[Script, str], Outcome] = {}

    def outcome(self, node: Remote, need: Requirement) -> Outcome:
        """Return the outcome of the requirement on a node. A failure is not shared: each node gets its own evidence."""
        if need.digest_script and (digest := node.batch([need.digest_script])[0]).ok:
            key = need.script, digest.stdout
            with self._locks[key]:
                if key not in self._first:
                    self._first[key] = node.batch([need.script])[0]
                    return self._first[key]
            if self._first[key].ok:
                return self._first[key]
        return node.batch([need.script])[0]
