"""Whether the nodes have what their changes require."""

from collections import defaultdict

from gevent.lock import RLock

from cluster_setup.core.remote import Outcome, Remote, Script
from cluster_setup.core.resources.resource import Requirement


class RequirementResults:
    """Of nodes that are alike, the first spares the others if it succeeds. If not, each gets its own evidence."""

    def __init__(self) -> None:
        self._turns: dict[tuple[Script, str], RLock] = defaultdict(RLock)
        self._first: dict[tuple[Script, str], Outcome] = {}

    def outcome(self, node: Remote, need: Requirement) -> Outcome:
        if need.digest_script and (digest := node.batch([need.digest_script])[0]).ok:
            kind = need.script, digest.stdout
            with self._turns[kind]:
                if kind not in self._first:
                    self._first[kind] = node.batch([need.script])[0]
                    return self._first[kind]
            if self._first[kind].ok:
                return self._first[kind]
        return node.batch([need.script])[0]
