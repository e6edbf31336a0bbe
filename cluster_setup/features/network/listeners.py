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

# One that the kernel picks, as for srun and gloo, and one from where Open MPI starts counting. Both try another if
# theirs is taken. torchrun does not, so its port is borrowed only where no job may be starting, and soon given back.
_PORTS = ("0", "1030")
TORCHRUN_PORT = 29500
_TORCHRUN = sh(
    "pgrep -f 'torch[r]un|torch[.]distributed|deep[s]peed' >/dev/null || borrowed={port}", port=TORCHRUN_PORT
)


@dataclass(frozen=True)
class Listener:
    pid: int
    tcp: tuple[int, ...]
    udp: int
    mtu: int
    others: frozenset[int]
    """The TCP ports on which other programs of the node listen."""
    loopback_up: bool
    ephemeral: range


@cache
def _program() -> str:
    return files(__package__).joinpath("agents/network.pl").read_text()


def agent(*arguments: Value) -> Shell:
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
            borrow=() if busy else _TORCHRUN,
            serve=agent("serve", facts.address, _PORTS, sh('${borrowed:+"$borrowed"}')),
        )
        return Script(text, 10, _owner(run, node))

    found = {}
    for node, outcome in run.ask(script).items():
        if outcome.ok:
            with run.reading(node):
                found[node] = _listener(fields(outcome.stdout))
    run.cleanup.callback(run.ask, lambda node: _signal(run, node, "TERM", -found[node].pid), found)
    return found


def _listener(said: dict[str, str]) -> Listener:
    pid, (first, *more), (low, high) = int(said["pid"]), map(int, said["tcp"].split()), map(int, said["range"].split())
    if pid < 2:  # To kill, 0 and -1 mean many processes.
        raise ValueError(f"{pid} is not a listener's PID")
    others, loopback_up = frozenset(map(int, said["others"].split())), bool(int(said["loopback"], 16) & 1)
    return Listener(
        pid, (first, *more), int(said["udp"]), int(said["mtu"] or 1500), others, loopback_up, range(low, high)
    )


def _owner(run: CheckRun, node: str) -> str:
    return run.user if run.user in run.facts[node].accounts else "root"


def _signal(run: CheckRun, node: str, name: str, pid: int) -> Script:
    """Signal as the listener's user, who could have ended it and let another process take its number."""
    return Script(words("kill", "-s", name, "--", pid), 5, _owner(run, node))


def listeners(run: CheckRun) -> tuple[dict[str, Listener], Skipped]:
    found = run.once(_start)
    return found, Skipped(set(run.nodes) - set(found), "no listener could be started there; that needs Perl")


def give_ports_back(run: CheckRun) -> None:
    """Keep only each listener's first TCP port."""
    found = run.once(_start)
    run.ask(lambda node: _signal(run, node, "USR1", found[node].pid), found)
