"""What each node was like when `verify` last passed. It is only ever evidence for a failure.

The file is gzipped text. Its first line has the format's version, and the node's time. The rest are items.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import keep_going, sh, sh_file
from cluster_setup.features.causes import snapshot
from cluster_setup.features.causes.snapshot import HOME_KINDS, LOGIN_KINDS, SYSTEM_KINDS, Snapshot

VERSION = 1
DIRECTORY = "/var/lib/cluster-setup/last-good"
_ANY, _TRAINED = f"{DIRECTORY}/any.gz", f"{DIRECTORY}/trained.gz"
"""A quick run proves nothing about training, so only a node that has passed a smoke job writes `_TRAINED`."""


@dataclass(frozen=True)
class Past:
    """The last time at which a node is taken to have worked."""

    time: int
    event: str
    """What happened then, as in "since ..."."""
    snapshot: Snapshot | None = None


def save(run: CheckRun) -> None:
    """Have each node that showed no fault write its record. One that cannot keeps its older record."""
    troubled = {node for each in run.symptoms if each.severity == "error" for node in each.nodes}
    nodes = [node for node in run.nodes if node not in troubled]
    users = snapshot.take_as_job_user(run, nodes)
    trained = {node for job in (run.smoke.jobs if run.smoke else ()) if job.status == "passed" for node in job.nodes}

    def script(node: str) -> Script:
        items = ["\t".join((*key, value)) for key, value in users.get(node, Snapshot()).values.items()]
        paths = [_ANY, _TRAINED] if node in trained else [_ANY]
        system = snapshot.system_script(run, node)
        return Script(sh_file(__name__, "save.sh", version=VERSION, paths=paths, items=items, system=system), 30)

    run.ask(script, nodes)


def load(run: CheckRun, nodes: Sequence[str], of_training: bool) -> dict[str, Past]:
    """Return each node's record. Without one, the time is that of our last change to the node, or a week ago."""
    text = sh(
        r"""{ find /etc/cluster-setup -type f -printf '%T@\n'; date -d '1 week ago' +%s; } 2>/dev/null |
            sort -n | tail -n 1
        gzip -t {path} 2>/dev/null && zcat {path}""",
        path=_TRAINED if of_training else _ANY,
    )
    answers = run.ask(Script(keep_going(text), 10), nodes)
    return {node: past for node, outcome in answers.items() if (past := parse(outcome.stdout))}


def parse(output: str) -> Past | None:
    """Parse what `load` reads: the time to fall back on, and then the record if there is one."""
    if stored := re.search(rf"(?m)^version {VERSION} time (\d+)$", output):
        found = Snapshot()
        for kinds in (SYSTEM_KINDS, HOME_KINDS, LOGIN_KINDS):
            found.add(output, kinds)
        return Past(int(stored[1]), "verify last passed", found)
    # Provisioning goes on for a moment after its last file.
    return Past(int(changed[0]) + 5, "it was provisioned") if (changed := re.match(r"\d+", output)) else None
