"""A short-lived listener on every node, as the job user, for the network checks to talk to."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from cluster_setup.core.diagnosis.check import Skipped
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.hooks import BUSY_NODES
from cluster_setup.core.remote import Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell import Shell, Value, sh, words

# A port that the kernel picks, as for srun and gloo, and one near the start of Open MPI's range. These programs try
# another if theirs is taken. torchrun does not, so its port is borrowed only where no job may be starting, and briefly.
_PORTS = ("0", "1030")
TORCHRUN_PORT = 29500
_BORROW_TORCHRUN_PORT = sh(
    "pgrep -f 'torch[r]un|torch[.]distributed|deep[s]peed' >/dev/null || borrowed={port}", port=TORCHRUN_PORT
)


@dataclass(frozen=True)
class Listener:
    """One node's running listener, and the node's network settings."""

    pid: int
    tcp: tuple[int, ...]
    udp: int
    mtu: int
    others: frozenset[int]
    """The TCP ports on which other programs of the node listen."""
    loopback_up: bool
    ephemeral: range
    """The node's ip_local_port_range."""


@cache
def _program() -> str:
    return files(__package__).joinpath("agents/network.pl").read_text()


def agent(*arguments: Value) -> Shell:
    """Return a command that runs agents/network.pl with these arguments."""
    return sh("printf %s {program} | perl - {arguments}", program=_program(), arguments=arguments)


def _start(run: CheckRun) -> dict[str, Listener]:
    busy = any(BUSY_NODES.gather(run))

    def script(node: str) -> Script:
        facts = run.facts[node]
        text = sh(
            """echo "mtu=$(cat /sys/class/net/{interface}/mtu)"
            echo "loopback=$(cat /sys/class/net/lo/flags)"; echo "range=$(cat /proc/sys/net/ipv4/ip_local_port_range)"
            echo "others=$(ss -ltn | awk 'NR > 1 { sub(/.*:/, "", $4); printf "%s ", $4 }')"
            borrowed=; {borrow}
            {serve}""",
            interface=(facts.interface or "").partition(":")[0],
            borrow=() if busy else _BORROW_TORCHRUN_PORT,
            serve=agent("serve", facts.address, _PORTS, sh('${borrowed:+"$borrowed"}')),
        )
        return Script(text, 10, _owner(run, node))

    found = {}
    for node, outcome in run.ask(script).items():
        if outcome.ok:
            with run.reading(node):
                found[node] = _listener(fields(outcome.stdout))
    run.cleanup.callback(run.clean_up, lambda node: _signal(run, node, "TERM", -found[node].pid), found)
    return found


def _listener(values: dict[str, str]) -> Listener:
    pid = int(values["pid"])
    first, *more = map(int, values["tcp"].split())
    low, high = map(int, values["range"].split())
    if pid < 2:  # For `kill`, 0 and -1 mean many processes.
        raise ValueError(f"{pid} is not a listener's PID")
    others, loopback_up = frozenset(map(int, values["others"].split())), bool(int(values["loopback"], 16) & 1)
    return Listener(
        pid, (first, *more), int(values["udp"]), int(values["mtu"] or 1500), others, loopback_up, range(low, high)
    )


def _owner(run: CheckRun, node: str) -> str:
    return run.user if run.user in run.facts[node].accounts else "root"


def _signal(run: CheckRun, node: str, name: str, pid: int) -> Script:
    """Return a script that sends a signal as the listener's user.

    That user could have ended the listener and let another process take its PID, so root must not send it.
    """
    return Script(words("kill", "-s", name, "--", pid), 5, _owner(run, node))


def listeners(run: CheckRun) -> tuple[dict[str, Listener], Skipped]:
    """Start the listeners, once for all checks. Return them by node, and the nodes where none could be started."""
    found = run.once(_start)
    return found, Skipped(set(run.nodes) - set(found), "no listener could be started on the node; that needs Perl")


def release_ports(run: CheckRun) -> None:
    """Have each listener close all its TCP ports but the first."""
    found = run.once(_start)
    run.clean_up(lambda node: _signal(run, node, "USR1", found[node].pid), found)
