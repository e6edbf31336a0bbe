"""Check that every user can log in from every node, with no prompt and no stray output."""

import re
from base64 import b64decode
from functools import partial

import gevent

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.paths import blocked_path
from cluster_setup.core.diagnosis.explain.rights import acting_as
from cluster_setup.core.diagnosis.hooks import PUBLIC_PATHS
from cluster_setup.core.diagnosis.pairs import Pair, common_nodes, culprits, summary
from cluster_setup.core.remote import Script
from cluster_setup.core.results import Command
from cluster_setup.core.shell import sh, sh_file, words
from cluster_setup.core.text import excerpt
from cluster_setup.features.ssh import explain_server, explain_shell, routes
from cluster_setup.features.ssh.explain_client import CLIENT_ERROR, client_fault
from cluster_setup.features.ssh.paths import KNOWN_HOSTS
from cluster_setup.features.ssh.privacy import system_messages
from cluster_setup.features.ssh.survey import SshFacts

_ARRIVED = re.compile(r"cluster-setup: in ([\w.-]+)\n?")
_TIMED_OUT = 124


def _logins(run: CheckRun) -> Observations:
    for node in run.nodes:
        if run.facts[node][SshFacts].sshd_error is not None:
            yield explain_server.invalid_config(run, node)
        yield from _fifos(run, node)

    users = run.cluster.logins if run.managed else run.cluster.job_users or ("root",)
    nodes = {user: routes.open_to(run, user) for user in users}
    all_pairs = {user: [pair for pairs in run.rounds(nodes[user]) for pair in pairs] for user in users}
    # Keys are per user, but routes and host keys are not. So one user tries all pairs, and the rest a ring.
    tried = {user: pairs if run.all_pairs else pairs[: len(nodes[user])] for user, pairs in all_pairs.items()}
    tried[run.user] = [pair for pairs in run.costly_rounds(nodes[run.user], least=1) for pair in pairs]
    noisy = {(node, run.facts[node].login) for node in run.nodes if run.fleet[node].stray_text}
    attempt = partial(_try_logins, run, noisy)
    others = gevent.spawn(attempt, {user: pairs for user, pairs in tried.items() if user != run.user})
    proven = run.once(routes.ring)
    failures = attempt({run.user: [pair for pair in tried[run.user] if pair not in proven]}) | others.get()
    wider = {user: all_pairs[user] for user in users if failures[user] and tried[user] != all_pairs[user]}
    failures, tried = failures | attempt(wider), tried | wider

    for node, outcome in run.once(routes.login_outcomes).items():
        if "done=yes" not in outcome.stdout and not any(node in pair for pair in failures[run.user]):
            failures[run.user][Pair(node, node)] = excerpt(outcome.complaint, 3) or "the command was not run"
            tried[run.user].append(Pair(node, node))
    for user in users:
        yield Skipped([node for node in run.nodes if user not in run.facts[node].accounts], f"there is no user {user}")
        failed = failures[user]
        suspects = {pair.source for pair, error in failed.items() if CLIENT_ERROR.search(error)}
        for blamed, pairs in culprits(failed, tried[user], suspects):
            with run.reading(blamed[0]):
                yield from _explain(run, user, blamed, pairs, failed)
    yield from explain_shell.noisy_logins(run, noisy)


def _fifos(run: CheckRun, node: str) -> Observations:
    """Yield a symptom for each user whose login would hang on a FIFO, and so is not tried.

    It is an error only for root and the job user, whom every job needs.
    """
    for user, paths in run.facts[node][SshFacts].fifos.items():
        yield Symptom(
            "login-file-fifo",
            (node,),
            f"{user}'s logins would hang, since {paths[0]} is a FIFO",
            advice="Put a regular file in its place.",
            commands=tuple(acting_as(user, "rm", path) for path in paths),
            is_cause=True,
            severity="error" if user in ("root", run.user) else "warning",
        )


def _try_logins(run: CheckRun, noisy: set[tuple[str, str]], pairs: dict[str, list[Pair]]) -> dict[str, dict[Pair, str]]:
    """Try each user's pairs, and return those that failed with ssh's error.

    The logins that are left untried after three time-outs count as failed. One that works but prints text is no
    failure: its node and user are added to `noisy`.
    """

    def script(node: str, user: str) -> Script:
        targets = [run.label(pair.target) for pair in pairs[user] if pair.source == node]
        login = sh('timeout $((12 * PACE)) {ssh} "$@"', ssh=routes.ssh(run, node))
        text = sh_file(__name__, "try_logins.sh", targets=targets, login=login)
        return Script(text, 40 + 5 * len(targets), user)

    by_label = {run.label(node): node for node in run.nodes}
    failures: dict[str, dict[Pair, str]] = {user: {} for user in pairs}
    sources = {pair.source for user_pairs in pairs.values() for pair in user_pairs}
    for node, outcomes in run.ask_many(lambda node: [script(node, user) for user in pairs], sources).items():
        for user, outcome in zip(pairs, outcomes, strict=True):
            if not outcome.ok:
                failures[user] |= {pair: "no answer in time" for pair in pairs[user] if pair.source == node}
            with run.reading(node):
                for label, status, encoded in (line.split(" ") for line in outcome.stdout.splitlines()):
                    target, output = by_label[label], b64decode(encoded).decode(errors="replace")
                    if error := _login_error(int(status), output, run.facts[target].hostname):
                        failures[user][Pair(node, target)] = error
                    elif _ARRIVED.sub("", output).strip():
                        noisy.add((target, user))
    return failures


def _login_error(status: int, output: str, hostname: str) -> str:
    """Say what is wrong with a login, if anything is, without repeating what the user's shell printed."""
    if status == 0 and (match := _ARRIVED.search(output)):
        return system_messages(status, output) if match[1] == hostname else f"the login ended up on {match[1]}"
    messages = excerpt(system_messages(status, output), 6)
    return f"{messages} (no answer in time)".strip() if status == _TIMED_OUT else messages or "the command was not run"


def _explain(
    run: CheckRun, user: str, blamed: tuple[str, ...], pairs: list[Pair], failed: dict[Pair, str]
) -> Observations:
    """Yield the causes of the failed logins that are blamed on these nodes, or a general symptom if none is found."""
    # One pair of each direction is enough to examine, but where all nodes fail each has its own share of the fault.
    samples = {
        (pair.target if pair.target in blamed else "", pair.source in blamed and len(blamed) < 3): pair
        for pair in pairs
    }
    found = {
        symptom.nodes: symptom
        for pair in list(samples.values())[:16]
        if (symptom := _find_cause(run, user, pair, failed[pair]))
    }
    if found:
        yield from found.values()
        return
    first = pairs[0]
    if len(blamed) == 2 and len(pairs) == 1:
        blamed = (first.source if CLIENT_ERROR.search(failed[first]) else first.target,)
    inward, outward = all(pair.target in blamed for pair in pairs), all(pair.source in blamed for pair in pairs)
    way = "to" if inward else "from" if outward else "to or from"
    log = "\n".join(line for line in explain_server.recent_log(run, first.target).splitlines() if user in line)
    yield Symptom(
        "host-key-changed" if "Host key verification" in failed[first] else "login-failed",
        blamed,
        f"{user} cannot log in {way} the node by SSH",
        f"{summary(failed, pairs, 2)}\n{excerpt(log, 2)}".strip(),
        f"Run `ssh -v {run.label(first.target)} true` as {user} on {first.source}, and see that "
        f"{first.target} has that user's public key and {first.source} has its host key.",
        # Nothing in sshd's files explains the refusal, so it may still be running with an older configuration.
        (Command((first.target,), explain_server.reload_command(run, first.target)),)
        if "Permission denied (" in failed[first]
        else (),
        involves=common_nodes(pairs),
    )


def _find_cause(run: CheckRun, user: str, pair: Pair, error: str) -> Symptom | None:
    """Look for the cause of one failed login, first on its source and then on its target."""
    shown = f"{pair}: {error}"
    if symptom := client_fault(run, pair.source, user, pair.target, shown):
        return symptom
    if CLIENT_ERROR.search(error):
        return blocked_path(run, pair.source, user, [KNOWN_HOSTS], f"{user} cannot log in from the node", shown)
    if "connect to host" in error:
        return None
    if symptom := explain_server.refusal(run, pair.target, user, pair.source, shown):
        return symptom
    if "Permission denied (" in error:
        keys = f"{run.facts[pair.target].accounts[user].home}/.ssh/authorized_keys"
        return blocked_path(run, pair.target, user, [keys], f"{user} cannot log in", shown)
    return explain_shell.broken_start_up(run, pair.target, user, shown)


CHECK = Check(
    "logins",
    _logins,
    needs=("accounts", "names", "ports", "packets", "scratch", "shares"),
    stages=("ssh",),
    order=90,
    blocks_training=True,
    supersedes=("sshd-lockout",),
    concerns=r"ssh|pam|nologin|shells|hosts\.(allow|deny)|security|bash|^firewall ",
    replay=lambda run, node: words("ssh", "-v", "-o", "BatchMode=yes", run.label(node), "true"),
)
DIAGNOSIS = Diagnosis((CHECK,), hooks=(PUBLIC_PATHS.always(KNOWN_HOSTS),))
