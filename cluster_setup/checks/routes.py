"""What a rank finds when it starts, by each of its two routes: an SSH login, and a Slurm step."""

from shlex import quote

from cluster_setup.checks.check import Skipped
from cluster_setup.checks.exam import Exam
from cluster_setup.engine import Outcome, Script
from cluster_setup.resources.resource import fields
from cluster_setup.stages.limits import LOGIND

# As mpirun logs in, but with the cheapest key exchange first, since there are many logins to try.
SSH = "ssh -o BatchMode=yes -o ConnectTimeout=$((5 * PACE)) -o KexAlgorithms=^curve25519-sha256"

LIMITS = "prlimit --noheadings --raw --output RESOURCE,SOFT | sed 's/ /=/'"
PYTHON_VARIABLES = r"PYTHON\w*|LD_\w+|CONDA_EXE"
_VARIABLES = r"NCCL_SOCKET_IFNAME|GLOO_SOCKET_IFNAME|OMPI_MCA_\w+"
_LOGIN = f"""{LIMITS}; env | grep -E '^({_VARIABLES})='
echo mpirun=$(readlink -f "$(command -v mpirun)"); echo mpirun-version=$(mpirun --version 2>&1 | head -n 2)
cat /etc/openmpi/openmpi-mca-params.conf ~/.openmpi/mca-params.conf 2>/dev/null | sed -nE 's/^ *(\\w+) *= */mca-\\1=/p'
echo python=$(type -t conda; env | grep -E '^({PYTHON_VARIABLES})=' | sort)
echo remove-ipc=$(busctl --auto-start=no --timeout=3 get-property {LOGIND} RemoveIPC)
[ -z "$TMPDIR" ] || [ -w "$TMPDIR/." ] || echo "bad-tmpdir=$TMPDIR"
echo done=yes"""


def through_login(exam: Exam, node: str, text: str, timeout: int = 20) -> Script:
    """Run bash text as the job user, in a login like that of a remote rank."""
    return Script(f"printf %s {quote(text)} | {SSH} {quote(exam.label(node))} bash", timeout, exam.user)


def logins(exam: Exam) -> dict[str, Outcome]:
    return exam.ask(lambda node: through_login(exam, node, _LOGIN), with_user(exam))


def with_user(exam: Exam) -> list[str]:
    return [node for node in exam.nodes if exam.user in exam.facts[node].accounts]


def in_logins(exam: Exam) -> tuple[dict[str, dict[str, str]], Skipped]:
    """What each node's login has, and the nodes where that is not known."""
    found = {node: fields(outcome.stdout) for node, outcome in exam.once(logins).items()}
    found = {node: values for node, values in found.items() if "done" in values}
    return found, Skipped(set(exam.nodes) - set(found), f"{exam.user} cannot log in")
