"""What a rank finds when it starts, by each of its two routes: an SSH login, and a Slurm step."""

import re
from collections.abc import Callable, Iterable

from cluster_setup.core.diagnosis.check import Skipped
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.pairs import Pair
from cluster_setup.core.remote import Outcome, Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.resources.service import LOGIND
from cluster_setup.core.shell import Shell, sh, sh_file, words
from cluster_setup.features.ssh.privacy import MARK, after_mark, marked
from cluster_setup.features.ssh.survey import SshFacts

LIMITS = sh("prlimit --noheadings --raw --output RESOURCE,SOFT | sed 's/ /=/'")
PYTHON_VARIABLES = r"PYTHON\w*|LD_\w+|CONDA_EXE"
_LOGIN = sh_file(
    __name__,
    "login.sh",
    variables=r"NCCL_SOCKET_IFNAME|GLOO_SOCKET_IFNAME|OMPI_MCA_btl_tcp_if_\w+",
    python_variables=PYTHON_VARIABLES,
    limits=LIMITS,
    remove_ipc=sh("busctl --auto-start=no --timeout=3 get-property {logind} RemoveIPC", logind=LOGIND),
)
_WHOLE_ANSWER = {"host", "mpirun", "mpirun-version", "python", "remove-ipc", "done"}


def _with_recent_ssh(run: CheckRun) -> set[str]:
    said = run.ask(Script(sh("ssh -V 2>&1"), 10))
    return {node for node, each in said.items() if tuple(map(int, re.findall(r"\d+", each.stdout)[:2])) >= (8, 5)}


def ssh(run: CheckRun, node: str) -> Shell:
    """Logs in from the node as mpirun does. From 8.5 on, OpenSSH is told to prefer a key exchange that costs less."""
    cheap = ("-o", "KexAlgorithms=^curve25519-sha256") if node in run.once(_with_recent_ssh) else ()
    return sh("ssh -o BatchMode=yes -o ConnectTimeout=$((5 * PACE)) -o LogLevel=ERROR {cheap}", cheap=cheap)


def _through_login(run: CheckRun, source: str, target: str, text: Shell, timeout: int) -> Script:
    login = words(ssh(run, source), run.label(target), "bash")
    return Script(sh("printf %s {text} | {login}", text=marked(text).quoted, login=login), timeout, run.user)


def ask_in_logins(
    run: CheckRun, text: Callable[[str], Shell], nodes: Iterable[str], timeout: int = 20
) -> dict[str, Outcome]:
    """Run each node's text as the job user, in a login like that of a remote rank.

    It only reads, and as in a rank's shell an error does not stop it. What the login itself prints is dropped.
    """
    nodes = [node for node in nodes if run.user not in run.facts[node][SshFacts].fifos]
    answers = run.ask(lambda node: _through_login(run, node, node, text(node), timeout), nodes)
    return {node: after_mark(outcome) for node, outcome in answers.items()}


def ring(run: CheckRun) -> dict[Pair, Outcome]:
    """Each node logs in to the next. Those logins that were flawless, and told what a rank finds."""
    pairs = {pair.source: pair for pairs in run.rounds(open_to(run, run.user))[:1] for pair in pairs}
    return {
        pairs[node]: after_mark(outcome)
        for node, outcome in run.ask(lambda node: _through_login(run, *pairs[node], _LOGIN, 8), pairs).items()
        if outcome.ok
        and outcome.stderr == MARK
        and outcome.stdout.startswith(f"{MARK}host={run.facts[pairs[node].target].hostname}\n")
        and outcome.stdout.endswith("done=yes\n")
    }


def logins(run: CheckRun) -> dict[str, Outcome]:
    """Logins take much of a quick run, so the ring's are used again. A node that it missed logs in to itself."""
    found = {pair.target: outcome for pair, outcome in run.once(ring).items()}
    missed = [node for node in run.with_job_user if node not in found]
    found |= ask_in_logins(run, lambda _: _LOGIN, missed)
    return {node: found[node] for node in run.nodes if node in found}


def open_to(run: CheckRun, user: str) -> list[str]:
    """The nodes on which a login of the user is worth trying: the account exists, and no FIFO would hang it."""
    return [
        node for node in run.nodes if user in run.facts[node].accounts and user not in run.facts[node][SshFacts].fifos
    ]


def in_logins(run: CheckRun) -> tuple[dict[str, dict[str, str]], Skipped]:
    """What each node's login has, and the nodes where that is not known."""
    found = {node: fields(outcome.stdout) for node, outcome in run.once(logins).items()}
    found = {node: values for node, values in found.items() if values.keys() >= _WHOLE_ANSWER}
    return found, Skipped(set(run.nodes) - set(found), f"{run.user} cannot log in")
