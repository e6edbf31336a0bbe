"""Every user can log in from every node, unasked and without stray output."""

from base64 import b64decode
from dataclasses import replace
from shlex import join

import gevent

from cluster_setup.checks import routes
from cluster_setup.checks.check import Check, Observations, Skipped, Symptom
from cluster_setup.checks.exam import Exam
from cluster_setup.checks.explain import sshd
from cluster_setup.checks.explain.paths import blocked_path
from cluster_setup.checks.explain.ssh import OWN_FAULT, client_fault
from cluster_setup.checks.pairs import Pair, culprits, in_all, summary
from cluster_setup.engine import Script
from cluster_setup.results import Command
from cluster_setup.survey.paths import KNOWN_HOSTS
from cluster_setup.text import excerpt

_STRAY = "the login prints stray text: "


def _mesh(exam: Exam) -> Observations:
    for node in exam.nodes:
        if exam.facts[node].sshd_complaint is not None:
            yield sshd.invalid_config(exam, node)
        if stray := exam.fleet[node].stray_text:
            yield _noise(exam, node, exam.facts[node].login, stray)

    users = exam.cluster.logins if exam.managed else tuple(exam.cluster.settings.users or ["root"])
    nodes = {user: [node for node in exam.nodes if user in exam.facts[node].accounts] for user in users}
    every = {user: [pair for pairs in exam.rounds(nodes[user]) for pair in pairs] for user in users}
    # Keys are per user, but routes and host keys are not. So one user tries all pairs, and the rest a ring.
    tried = {user: pairs if exam.all_pairs else pairs[: len(nodes[user])] for user, pairs in every.items()}
    tried[exam.user] = [pair for pairs in exam.costly_rounds(nodes[exam.user], least=1) for pair in pairs]
    others = gevent.spawn(_try, exam, {user: pairs for user, pairs in tried.items() if user != exam.user})
    proven = exam.once(routes.ring)
    failures = _try(exam, {exam.user: [pair for pair in tried[exam.user] if pair not in proven]}) | others.get()
    wider = {user: every[user] for user in users if failures[user] and tried[user] != every[user]}
    failures, tried = failures | _try(exam, wider), tried | wider

    for node, outcome in exam.once(routes.logins).items():
        if "done=yes" not in outcome.stdout and not any(node in pair for pair in failures[exam.user]):
            failures[exam.user][Pair(node, node)] = excerpt(outcome.complaint, 3) or "the command was not run"
            tried[exam.user].append(Pair(node, node))
    for user in users:
        yield Skipped(set(exam.nodes) - set(nodes[user]), f"there is no user {user}")
        failed = failures[user]
        suspects = {pair.source for pair, said in failed.items() if OWN_FAULT.search(said)}
        for blamed, pairs in culprits(failed, tried[user], suspects):
            yield from _explain(exam, user, blamed, pairs, failed)


def _try(exam: Exam, pairs: dict[str, list[Pair]]) -> dict[str, dict[Pair, str]]:
    """The failed logins of each user, with what ssh said. Those left untried after three time-outs count as failed."""

    def script(node: str, user: str) -> Script:
        targets = [exam.label(pair.target) for pair in pairs[user] if pair.source == node]
        text = f"""slow=0; for target in {join(targets)}; do
            [ $slow -ge 3 ] ||
                said=$(timeout $((12 * PACE)) {routes.ssh(exam, node)} -n "$target" \
                    'echo "in $(uname -n)"' 2>&1) ||
                case $?$said in 124* | *'timed out'*) slow=$((slow + 1)) said="$said (no answer in time)" ;; esac
            echo "$target" $(printf %s "$said" | tail -c 2000 | base64 -w 0)
        done"""
        return Script(text, 40 + 5 * len(targets), user)

    by_label = {exam.label(node): node for node in exam.nodes}
    failures: dict[str, dict[Pair, str]] = {user: {} for user in pairs}
    sources = {pair.source for each in pairs.values() for pair in each}
    for node, outcomes in exam.ask_many(lambda node: [script(node, user) for user in pairs], sources).items():
        for user, outcome in zip(pairs, outcomes, strict=True):
            if not outcome.ok:
                failures[user] |= {pair: "no answer in time" for pair in pairs[user] if pair.source == node}
            for label, _, encoded in (line.partition(" ") for line in outcome.stdout.splitlines()):
                said, greeting = (
                    b64decode(encoded).decode(errors="replace"),
                    f"in {exam.facts[by_label[label]].hostname}",
                )
                if said != greeting:
                    failures[user][Pair(node, by_label[label])] = _complaint(said, greeting)
    return failures


def _complaint(said: str, greeting: str) -> str:
    if said.endswith(greeting):
        return _STRAY + excerpt(said.removesuffix(greeting), 2)
    if said.startswith("in "):
        return f"the login ended up on {excerpt(said[3:])}"
    return excerpt(said, 6) or "the command was not run"


def _explain(
    exam: Exam, user: str, blamed: tuple[str, ...], pairs: list[Pair], failed: dict[Pair, str]
) -> Observations:
    # One pair of each direction is enough to examine, but where all nodes fail each has its own share of the fault.
    samples = {
        (pair.target if pair.target in blamed else "", pair.source in blamed and len(blamed) < 3): pair
        for pair in pairs
    }
    found = {
        symptom.nodes: symptom
        for pair in list(samples.values())[:16]
        if (symptom := _cause(exam, user, pair, failed[pair]))
    }
    if found:
        yield from found.values()
        return
    first = pairs[0]
    if len(blamed) == 2 and len(pairs) == 1:
        blamed = (first.source if OWN_FAULT.search(failed[first]) else first.target,)
    way = (
        "there"
        if all(pair.target in blamed for pair in pairs)
        else "from there"
        if all(pair.source in blamed for pair in pairs)
        else "there or from there"
    )
    log = "\n".join(line for line in sshd.recent_log(exam, first.target).splitlines() if user in line)
    yield Symptom(
        "host-key-changed" if "Host key verification" in failed[first] else "login-failed",
        blamed,
        f"{user} cannot log in {way} by SSH",
        f"{summary(failed, pairs, 2)}\n{excerpt(log, 2)}".strip(),
        f"Run `ssh -v {exam.label(first.target)} true` as {user} on {first.source}, and see that "
        f"{first.target} has that user's public key and {first.source} has its host key.",
        # Nothing in its files explains a refusal, so sshd may still run on older ones.
        (Command((first.target,), sshd.reload_command(exam, first.target)),)
        if "Permission denied (" in failed[first]
        else (),
        involves=in_all(pairs),
    )


def _cause(exam: Exam, user: str, pair: Pair, said: str) -> Symptom | None:
    shown = f"{pair}: {said}"
    if symptom := client_fault(exam, pair.source, user, pair.target, shown):
        return symptom
    if OWN_FAULT.search(said) and not said.startswith(_STRAY):
        return blocked_path(exam, pair.source, user, [KNOWN_HOSTS], f"{user} cannot log in from there", shown)
    if "connect to host" in said:
        return None
    if symptom := sshd.refusal(exam, pair.target, user, pair.source, shown):
        return symptom
    if "Permission denied (" in said:
        keys = f"{exam.facts[pair.target].accounts[user].home}/.ssh/authorized_keys"
        return blocked_path(exam, pair.target, user, [keys], f"{user} cannot log in", shown)
    symptom = _noise(exam, pair.target, user, shown)
    return symptom if symptom.commands else None


def _noise(exam: Exam, node: str, user: str, said: str) -> Symptom:
    cause = f"{user}'s shell prints, hangs or exits in logins that are not interactive"
    symptom = Symptom("noisy-shell-rc", (node,), cause, excerpt(said, 3), f"Look in ~{user}/.bashrc.", root=True)
    if line := sshd.noisy_line(exam, node, user):
        # Unlike a comment, this is right even if the line is all that an `if` holds.
        edit = line.edit("s/.*/case $- in *i*)\\n&\\n;; esac/")
        advice = "Keep that line for interactive shells."
        return replace(
            symptom,
            cause=f"{cause}, at {line.place}",
            evidence=f"{symptom.evidence}\n{line}",
            advice=advice,
            commands=(edit,),
        )
    return symptom


CHECK = Check("logins", _mesh, needs=("accounts", "names", "ports", "packets", "scratch", "shares"), stages=("ssh",))
