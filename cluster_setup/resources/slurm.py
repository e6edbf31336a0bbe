"""A node that Slurm took out of service by itself goes back in. One that an administrator drained does not."""

import re
from dataclasses import dataclass
from shlex import quote

from cluster_setup.engine import Remote, Script
from cluster_setup.resources.resource import Difference, Resource

_SLURMS_OWN = re.compile(
    r"Low (RealMemory|socket|CPUs|TmpDisk)|gres/|SlurmdSpoolDir is full|Node unexpectedly rebooted"
)


@dataclass(frozen=True)
class InService(Resource):
    name: str
    volatile = True

    def probe(self) -> Script:
        # With no controller to ask, there is nothing to do here; sinfo would keep trying for a long time.
        return Script(
            f"timeout $((2 * PACE)) sinfo --noheader --all --nodes={quote(self.name)} --format=%E 2>/dev/null || true"
        )

    def compare(self, seen: str) -> Difference | None:
        return Difference(f"resume {self.name} in Slurm ({seen.splitlines()[0]})") if _SLURMS_OWN.match(seen) else None

    def apply(self, node: Remote, seen: str) -> None:
        # It is refused until the node has registered as valid.
        resume = f"scontrol update NodeName={quote(self.name)} State=RESUME"
        node.check(f"for _ in 1 2 3 4 5; do {resume} 2>/dev/null && exit; sleep 2; done; {resume}")
