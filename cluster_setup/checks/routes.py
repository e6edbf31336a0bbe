"""What a rank finds when it starts, by each of its two routes: an SSH login, and a Slurm step."""

import re
from shlex import quote

from cluster_setup.checks.check import Skipped
from cluster_setup.checks.exam import Exam
from cluster_setup.checks.pairs import Pair
from cluster_setup.engine import Outcome, Script
from cluster_setup.resources.resource import fields
from cluster_setup.stages.limits import LOGIND

LIMITS = "prlimit --noheadings --raw --output RESOURCE,SOFT | sed 's/ /=/'"
PYTHON_VARIABLES = r"PYTHON\w*|LD_\w+|CONDA_EXE"
_VARIABLES = r"NCCL_SOCKET_IFNAME|GLOO_SOCKET_IFNAME|OMPI_MCA_\w+"
_LOGIN = f"""echo host=$(uname -n); {LIMITS}; env | grep -E '^({_VARIABLES})='
echo mpirun=$(readlink -f "$(command -v mpirun)"); echo mpirun-version=$(mpirun --version 2>&1 | head -n 2)
cat /etc/openmpi*/openmpi-mca-params.conf "$(dirname "$(command -v mpirun)")"/../etc/openmpi-mca-params.conf \
    ~/.openmpi/mca-params.conf 2>/dev/null | sed -nE 's/^ *(\\w+) *= */mca-\\1=/p'
echo python=$(type -t conda; env | grep -E '^({PYTHON_VARIABLES})=' | sort)
echo remove-ipc=$(busctl --auto-start=no --timeout=3 get-property {LOGIND} RemoveIPC)
[ -z "$TMPDIR" ] || [ -w "$TMPDIR/." ] || echo "bad-tmpdir=$TMPDIR"
echo done=yes"""


def _with_recent_ssh(exam: Exam) -> set[str]:
    said = exam.ask(Script("ssh -V 2>&1", 10))
    return {node for node, each in said.items() if tuple(map(int, re.findall(r"\d+", each.stdout)[:2])) >= (8, 5)}


def ssh(exam: Exam, node: str) -> str:
    """Logs in from the node as mpirun does. From 8.5 on, OpenSSH is told to prefer a key exchange that costs less."""
    cheap = " -o KexAlgorithms=^curve25519-sha256" if node in exam.once(_with_recent_ssh) else ""
    return f"ssh -o BatchMode=yes -o ConnectTimeout=$((5 * PACE)) -o LogLevel=ERROR{cheap}"


def through_login(exam: Exam, source: str, target: str, text: str, timeout: int = 20) -> Script:
    """For `source`: run bash text as the job user, in a login like that of a remote rank."""
    login = f"{ssh(exam, source)} {quote(exam.label(target))} bash"
    return Script(f"printf %s {quote(text)} | {login}", timeout, exam.user)


def ring(exam: Exam) -> dict[Pair, Outcome]:
    """Each node logs in to the next. Those logins that were flawless, and told what a rank finds."""
    pairs = {pair.source: pair for pairs in exam.rounds(with_user(exam))[:1] for pair in pairs}
    return {
        pairs[node]: outcome
        for node, outcome in exam.ask(lambda node: through_login(exam, *pairs[node], _LOGIN, 8), pairs).items()
        if outcome.ok
        and not outcome.stderr
        and outcome.stdout.startswith(f"host={exam.facts[pairs[node].target].hostname}\n")
        and outcome.stdout.endswith("done=yes\n")
    }


def logins(exam: Exam) -> dict[str, Outcome]:
    """Logins take much of a quick run, so the ring's are used again. A node that it missed logs in to itself."""
    found = {pair.target: outcome for pair, outcome in exam.once(ring).items()}
    missed = [node for node in with_user(exam) if node not in found]
    found |= exam.ask(lambda node: through_login(exam, node, node, _LOGIN), missed)
    return {node: found[node] for node in exam.nodes if node in found}


def with_user(exam: Exam) -> list[str]:
    return [node for node in exam.nodes if exam.user in exam.facts[node].accounts]


def in_logins(exam: Exam) -> tuple[dict[str, dict[str, str]], Skipped]:
    """What each node's login has, and the nodes where that is not known."""
    found = {node: fields(outcome.stdout) for node, outcome in exam.once(logins).items()}
    found = {node: values for node, values in found.items() if "done" in values}
    return found, Skipped(set(exam.nodes) - set(found), f"{exam.user} cannot log in")
