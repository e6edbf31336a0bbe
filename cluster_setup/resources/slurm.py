"""States of Slurm that are not files."""

import re
from dataclasses import dataclass
from shlex import quote

from cluster_setup.engine import NodeError, Remote, Script
from cluster_setup.resources.file import HEADER
from cluster_setup.resources.resource import Difference, Ensure, Resource

SLURMDBD_CONF = "/etc/slurm/slurmdbd.conf"
HEALTH_CHECK = "/etc/cluster-setup/slurm-health-check"
UNHEALTHY = "health check: "
"""How the reason starts, when that program drains a node."""

_SLURMS_OWN = re.compile(
    r"Low (RealMemory|socket|CPUs|TmpDisk)|gres/|SlurmdSpoolDir is full|Node unexpectedly rebooted"
)


@dataclass(frozen=True)
class InService(Resource):
    """A node that Slurm took out of service by itself goes back in. One that an administrator drained does not."""

    name: str
    volatile = True

    def probe(self) -> Script:
        # With no controller to ask, there is nothing to do here; sinfo would keep trying for a long time.
        ask = f"timeout $((2 * PACE)) sinfo --noheader --all --nodes={quote(self.name)} --format=%E 2>/dev/null"
        # The health check's drain is left for as long as it has a cause.
        return Script(
            f"""reason=$({ask}) || exit 0
            case $reason in {quote(UNHEALTHY)}*) [ ! -x {HEALTH_CHECK} ] || {HEALTH_CHECK} --examine >/dev/null ||
                exit 0 ;; esac
            echo "$reason" """,
            timeout=60,
        )

    def compare(self, seen: str) -> Difference | None:
        if _SLURMS_OWN.match(seen) or seen.startswith(UNHEALTHY):
            return Difference(f"resume {self.name} in Slurm ({seen.splitlines()[0]})")
        return None

    def apply(self, node: Remote, seen: str) -> None:
        # It is refused until the node has registered as valid.
        state = "UNDRAIN" if seen.startswith(UNHEALTHY) else "RESUME"
        resume = f"scontrol update NodeName={quote(self.name)} State={state}"
        node.check(f"for _ in 1 2 3 4 5; do {resume} 2>/dev/null && exit; sleep 2; done; {resume}")


@dataclass(frozen=True)
class Recorded(Ensure):
    """Something in the accounting database. While that is down, it seems to be missing."""

    volatile = True


@dataclass(frozen=True)
class NoForeignSlurmdbd(Resource):
    """It only ever refuses."""

    def probe(self) -> Script:
        # Even one that is stopped: ours would convert its database for good. An rpm comes with a file, unused as yet.
        packaged = f"rpm -qf {SLURMDBD_CONF} && ! rpm -Vf --nodeps {SLURMDBD_CONF} | grep '^..5.* {SLURMDBD_CONF}$'"
        return Script(
            f"""! grep -qsxF {quote(HEADER)} {SLURMDBD_CONF} || exit 0
            ! systemctl is-active --quiet slurmdbd || echo foreign
            [ ! -s {SLURMDBD_CONF} ] || {{ {packaged}; }} >/dev/null 2>&1 || echo foreign"""
        )

    def compare(self, seen: str) -> None:
        if seen:
            raise NodeError(
                f"someone else has configured slurmdbd: it does not run on a {SLURMDBD_CONF} of ours",
                fix="To keep it, leave out `accounting` and `scow`, and name it in `slurm_extra`. "
                "To replace it, provision with `--take-over slurm`; its database is kept.",
                id="slurm-foreign",
            )

    def apply(self, node: Remote, seen: str) -> None:
        """There is never a difference."""
