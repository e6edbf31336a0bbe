"""A short-lived listener on every node, as the job user, for the network checks to talk to."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from shlex import join, quote

from cluster_setup.checks import slurm
from cluster_setup.checks.check import Skipped
from cluster_setup.checks.exam import Exam
from cluster_setup.engine import Script
from cluster_setup.resources.resource import fields

# One that the kernel picks, as for srun and gloo, and one from where Open MPI starts counting. Both try another if
# theirs is taken. torchrun does not, so its port is borrowed only where no job may be starting, and soon given back.
_PORTS = ("0", "1030")
_TORCHRUN = "$(pgrep -f 'torch[r]un|torch[.]distributed|deep[s]peed' >/dev/null || echo 29500)"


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


def agent(*arguments: object) -> str:
    return f"printf %s {quote(_program())} | perl - {join(map(str, arguments))}"


def _start(exam: Exam) -> dict[str, Listener]:
    busy = any(state.is_busy for state in slurm.states(exam).values())

    def script(node: str) -> Script:
        facts = exam.facts[node]
        text = f"""echo mtu=$(cat /sys/class/net/{quote((facts.interface or "").partition(":")[0])}/mtu)
            echo loopback=$(cat /sys/class/net/lo/flags); echo range=$(cat /proc/sys/net/ipv4/ip_local_port_range)
            echo others=$(ss -ltn | awk 'NR > 1 {{ sub(/.*:/, "", $4); print $4 }}')
            {agent("serve", facts.address, *_PORTS)} {"" if busy else _TORCHRUN}"""
        return Script(text, 10, exam.user if exam.user in facts.accounts else "root")

    started = {node: fields(outcome.stdout) for node, outcome in exam.ask(script).items() if outcome.ok}
    found = {
        node: Listener(
            int(said["pid"]),
            tuple(map(int, said["tcp"].split())),
            int(said["udp"]),
            int(said["mtu"] or 1500),
            frozenset(map(int, said["others"].split())),
            bool(int(said["loopback"], 16) & 1),
            range(*map(int, said["range"].split())),
        )
        for node, said in started.items()
    }
    exam.cleanup.callback(exam.ask, lambda node: Script(f"kill -TERM -{found[node].pid}"), found)
    return found


def listeners(exam: Exam) -> tuple[dict[str, Listener], Skipped]:
    found = exam.once(_start)
    return found, Skipped(set(exam.nodes) - set(found), "no listener could be started there; that needs Perl")


def give_ports_back(exam: Exam) -> None:
    """Keep only each listener's first TCP port."""
    found = exam.once(_start)
    exam.ask(lambda node: Script(f"kill -USR1 {found[node].pid}", 5), found)
