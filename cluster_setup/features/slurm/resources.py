"""Slurm's resources that are not files, and the health check's path and drain reasons."""

import re
from dataclasses import dataclass

from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.file import HEADER
from cluster_setup.core.resources.resource import Difference, Ensure, Resource
from cluster_setup.core.shell import sh
from cluster_setup.features.slurm.node_states import await_registration

SLURMDBD_CONF = "/etc/slurm/slurmdbd.conf"
HEALTH_CHECK = "/etc/cluster-setup/slurm-health-check"
HEALTH_DRAIN_PREFIX = "health check: "
"""How the reason starts when the health check drains a node."""
LOST_REASON = f"{HEALTH_DRAIN_PREFIX}it stopped answering"
"""The reason of a node that the head has set down. The node's own check does not return it."""
FORGET_JOBS = sh("systemctl restart slurmd")
"""Makes a lost node's slurmd forget its jobs. It would refuse a requeued job, as one that it runs already."""

_AUTOMATIC_REASONS = re.compile(
    r"Low (RealMemory|socket|CPUs|TmpDisk)|gres/|SlurmdSpoolDir is full|Node unexpectedly rebooted"
)


@dataclass(frozen=True)
class InService(Resource):
    """Resumes a node that Slurm took out of service by itself, but not one that an administrator drained."""

    name: str
    volatile = True

    def probe(self) -> Script:
        # With no controller to ask, there is nothing to do here; sinfo would keep trying for a long time.
        # The health check's drain is left for as long as it has a cause.
        text = sh(
            """reason=$(timeout $((2 * PACE)) sinfo --noheader --all --nodes={name} --format=%E 2>/dev/null) || exit 0
            case $reason in {unhealthy}*) [ ! -x {check} ] || {check} --examine >/dev/null || exit 0 ;; esac
            echo "$reason" """,
            name=self.name,
            unhealthy=HEALTH_DRAIN_PREFIX,
            check=HEALTH_CHECK,
        )
        return Script(text, timeout=60)

    def compare(self, seen: str) -> Difference | None:
        if _AUTOMATIC_REASONS.match(seen) or seen.startswith(HEALTH_DRAIN_PREFIX):
            return Difference(f"resume {self.name} in Slurm ({seen.splitlines()[0]})")
        return None

    def apply(self, node: Remote, seen: str) -> None:
        if was_lost := seen.startswith(LOST_REASON):
            node.check(FORGET_JOBS)
        # Slurm refuses this until the node has registered as valid.
        state = "UNDRAIN" if seen.startswith(HEALTH_DRAIN_PREFIX) and not was_lost else "RESUME"
        resume = sh("scontrol update NodeName={name} State={state}", name=self.name, state=state)
        node.check(sh("for _ in 1 2 3 4 5; do {resume} 2>/dev/null && exit; sleep 2; done; {resume}", resume=resume))
        node.check(await_registration(self.name))


@dataclass(frozen=True)
class AccountingRecord(Ensure):
    """An entry in the accounting database. It is volatile, since it seems to be missing while the database is down."""

    volatile = True


@dataclass(frozen=True)
class NoForeignSlurmdbd(Resource):
    """Refuses a node on which someone else has configured slurmdbd. It changes nothing."""

    def probe(self) -> Script:
        # A stopped one counts too, since ours would convert its database for good. An rpm's unedited file does not.
        text = sh(
            """! grep -qsxF {header} {conf} || exit 0
            ! systemctl is-active --quiet slurmdbd || echo foreign
            [ -s {conf} ] || exit 0
            rpm -qf {conf} >/dev/null 2>&1 || echo foreign
            ! { rpm -Vf --nodeps {conf} 2>/dev/null || true; } | grep {edited} >/dev/null || echo foreign""",
            header=HEADER,
            conf=SLURMDBD_CONF,
            edited=f"^..5.* {SLURMDBD_CONF}$",
        )
        return Script(text)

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
