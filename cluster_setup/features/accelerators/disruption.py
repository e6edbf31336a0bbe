"""Guards for the changes that would end running work: those to drivers and toolkits, and a reboot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cluster_setup.core.remote import NodeError, Remote, Script
from cluster_setup.core.resources.resource import Difference, Resource
from cluster_setup.core.resources.running_work import all_jobs
from cluster_setup.core.shell import lines, sh
from cluster_setup.features.accelerators.vendors import ACCELERATORS

# Vendors' daemons, monitors and displays keep devices open for ever, and compute nothing.
_BYSTANDERS = (
    *(accelerator.daemons for accelerator in ACCELERATORS if accelerator.daemons),
    sh("*-smi|*exporter|*-plugin|Xorg|Xwayland|gnome-shell|systemd*"),
)
_BUSY_FILES = [file for accelerator in ACCELERATORS for file in accelerator.busy_files]
# find's status is 1 whenever a process ends under it.
HOLDERS = sh(
    """{ find /proc/[0-9]*/fd -false {or_links} \\
        2>/dev/null || [ $? = 1 ]; } | cut -d / -f 3 | uniq | while read -r pid; do
        name=$(cat "/proc/$pid/comm" 2>/dev/null) || continue
        case $name in {skip_bystanders} *) echo "$name (PID $pid)" ;; esac
    done""",
    or_links=[sh("-o -lname {file}", file=file) for file in _BUSY_FILES],
    skip_bystanders=[sh("{names}) ;;", names=names) for names in _BYSTANDERS],
)
"""Prints the processes that have an accelerator open. Those in containers and outside Slurm show in /proc too."""


def _busy(what: str, holders: Sequence[str]) -> NodeError:
    fix = "Let them finish, or leave this node out with --limit. A container that holds a device must be stopped."
    cause = f"processes hold the node's devices, so we will not {what}"
    return NodeError(cause, ", ".join(holders[:8]), fix, "device-busy")


@dataclass(frozen=True)
class WhileIdle(Resource):
    """Refuses another resource's change while processes hold a device: in preflight, and again just before.

    Every member of `Resource` that is not redefined here is the inner resource's, so a new one needs no line here.
    """

    inner: Resource
    holders: tuple[str, ...]

    def __getattribute__(self, name: str) -> Any:
        # __getattr__ would not do, since `Resource` has a default for each.
        inherited = name in vars(Resource) and getattr(type(self), name) is getattr(Resource, name)
        return getattr(self.inner, name) if inherited and name[0] != "_" else object.__getattribute__(self, name)

    def probe(self) -> Script:
        return self.inner.probe()

    def compare(self, seen: str) -> Difference | None:
        difference = self.inner.compare(seen)
        if difference and self.holders:
            raise _busy(difference.what, self.holders)
        return difference

    def apply(self, node: Remote, seen: str) -> None:
        if holders := node.check(HOLDERS).splitlines():
            raise _busy("go on", holders)
        self.inner.apply(node, seen)


@dataclass(frozen=True)
class Rebooted(Resource):
    """A reboot. It is done once the node's boot ID differs from `boot`, which the survey saw."""

    boot: str
    why: str
    evidence: str
    allowed: bool
    derived = True

    def probe(self) -> Script:
        return Script(sh("cat /proc/sys/kernel/random/boot_id"))

    def compare(self, seen: str) -> Difference | None:
        return Difference("reboot" if self.allowed else "wait for a reboot") if seen.strip() == self.boot else None

    def apply(self, node: Remote, seen: str) -> None:
        if not self.allowed:
            fix = "Reboot the node and provision again, or provision with --reboot."
            raise NodeError(f"the node needs a reboot: {self.why}", self.evidence, fix, id="reboot-required")
        if work := node.check(lines(HOLDERS, all_jobs())).splitlines():
            fix = "Let it finish, then provision again."
            raise NodeError("work is running on the node", ", ".join(work[:8]), fix, id="device-busy")
        node.reboot()
