"""Check that a MUNGE credential which is made on one node is accepted on the others."""

import re
from dataclasses import replace

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.explain.paths import blocked_path, paths_in
from cluster_setup.core.diagnosis.explain.rights import acting_as, controlling_user
from cluster_setup.core.diagnosis.hooks import PUBLIC_TREES
from cluster_setup.core.diagnosis.pairs import Pair, common_nodes, culprits, outliers, summary
from cluster_setup.core.remote import Outcome, Script
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.results import Command
from cluster_setup.core.shell import Shell, keep_going, sh, words
from cluster_setup.features.daemons.explain import blame_drop_in, restart, then_restart
from cluster_setup.features.daemons.hooks import DAEMONS, Daemon
from cluster_setup.features.munge.hooks import uses_munge
from cluster_setup.features.munge.survey import MUNGE_KEY, ROUND_TRIP, MungeFacts

_ENCODE = sh(
    r"""made=$(munge --no-input); said=$({round_trip})
    echo "credential=$made"; echo "now=$(date +%s)"
    echo "$said" | sed -nE 's/^ENCODE_TIME:.*\(([0-9]+)\)/stamped=\1/p'""",
    round_trip=ROUND_TRIP,
)
_KEY_TIMES = sh(
    r"""stat --printf 'written=%Y\nchanged=%Z\n' {key}
    started=$(systemctl show --property=ExecMainStartTimestamp munge | cut -d = -f 2)
    printf 'started=%s\n' "$(date +%s -d "$started")" """,
    key=MUNGE_KEY,
)


def _credentials(run: CheckRun) -> Observations:
    yield Skipped(set(run.nodes) - set(run.with_job_user), f"there is no user {run.user}")
    credentials = {}
    for node, outcome in run.ask(Script(_ENCODE, 6, run.user), run.with_job_user).items():
        with run.reading(node):
            if symptom := _encoding_fault(run, node, outcome):
                yield symptom
            else:
                credentials[node] = fields(outcome.stdout)["credential"]

    tried = [pair for pairs in run.rounds(list(credentials))[:4] for pair in pairs]

    def decode(node: str) -> list[Script]:
        return [
            Script(sh("echo {made} | unmunge", made=credentials[pair.source]), 6, run.user)
            for pair in tried
            if pair.target == node
        ]

    failed = {
        pair: re.sub(r"\s+", " ", outcome.stderr.strip() or outcome.stdout.partition("\n")[0])
        for node, outcomes in run.ask_many(decode, credentials).items()
        for pair, outcome in zip([pair for pair in tried if pair.target == node], outcomes, strict=True)
        if not outcome.ok
    }
    if failed:
        yield from _explain(run, list(credentials), failed, tried)


def _encoding_fault(run: CheckRun, node: str, outcome: Outcome) -> Symptom | None:
    """Return a symptom if the node made no credential, or if munged's clock differs from the node's."""
    if not outcome.ok:
        cause = f"{run.user} cannot get a MUNGE credential"
        blocked = blocked_path(run, node, run.user, paths_in(outcome.stderr), cause, outcome.complaint)
        return blocked or Symptom("munge-unusable", (node,), cause, outcome.complaint, commands=(restart("munge"),))
    values = fields(outcome.stdout)
    if abs(ahead := int(values["stamped"]) - int(values["now"])) <= 30:
        return None
    cause = f"munged's clock is {abs(ahead)} s {'ahead of' if ahead > 0 else 'behind'} the node's"
    symptom = Symptom("clock-skew", (node,), cause, commands=(restart("munge"),), is_cause=True)
    return blame_drop_in(run, node, "munge", symptom) or symptom


def _copy_key(target: str) -> Shell:
    """Return a command that copies this node's key to `target` and restarts munged there.

    The key is replaced only once it has arrived whole, and the old one is kept.
    """
    receive = sh(
        "umask 077 && cat >{key}.new && [ -s {key}.new ] && mv --backup=numbered {key}.new {key}", key=MUNGE_KEY
    )
    install = sh("{receive} && systemctl restart munge", receive=acting_as("munge", "sh", "-c", receive.quoted))
    return sh("ssh {target} {install} <{key}", target=target, install=install.quoted, key=MUNGE_KEY)


def _explain(run: CheckRun, nodes: list[str], failed: dict[Pair, str], tried: list[Pair]) -> Observations:
    """Yield why credentials were refused: a key that differs, a key that munged has not loaded, or something else."""
    unknown = dict.fromkeys(("written", "changed", "started"), "")
    ages = {
        node: unknown | fields(outcome.stdout)
        for node, outcome in run.ask(Script(keep_going(_KEY_TIMES)), nodes).items()
    }
    # In a tie, the older key is the cluster's.
    oldest_first = sorted(ages, key=lambda node: ages[node]["written"])
    good, different = outliers({node: run.facts[node][MungeFacts].key_checksum for node in oldest_first})
    stale = [node for node, age in ages.items() if age["changed"] >= age["started"]]
    last = max(stale, key=lambda node: ages[node]["changed"], default="")
    for blamed, pairs in culprits(failed, tried, different or ([last] if last and len(nodes) == 2 else [])):
        evidence = summary(failed, pairs, 2)
        if not any("Invalid credential" in failed[pair] for pair in pairs):
            cause = "the node's MUNGE credentials are not accepted"
            yield Symptom(
                "munge-refused", blamed, cause, evidence, commands=(restart("munge"),), involves=common_nodes(pairs)
            )
        elif set(blamed) <= set(different):
            copies = tuple(Command((good,), _copy_key(run.label(node))) for node in blamed)
            cause = f"the node's MUNGE key differs from {good}'s"
            yield Symptom("munge-key-differs", blamed, cause, evidence, commands=copies, is_cause=True, involves=nodes)
        else:
            cause = "munged runs with another key than the one in its key file, and needs a restart"
            symptom = Symptom("munge-stale-key", blamed, cause, evidence, commands=(restart("munge"),), is_cause=True)
            other = replace(symptom, cause="munged runs with another key")
            yield blame_drop_in(run, blamed[0], "munge", other, "key-file") or symptom


def _writable_by_others(run: CheckRun, daemon: Daemon, log: str) -> Symptom | None:
    """Return a symptom if munged refuses to start because others can write to a path that its log names.

    That log can be trusted, since it repeats nothing that users type.
    """
    node = daemon.node
    for path in re.findall(r'writable permissions.* on "(/[^"]*)"', log):
        if run.on(node, words("find", "-H", path, "-maxdepth", 0, "-perm", "/go+w")).stdout:
            close = acting_as(controlling_user(run, node, path) or "munge", "chmod", "go-w", path)
            cause = f"munge refuses to start, since others can write to {path}"
            return Symptom("munge-down", (node,), cause, log, commands=(then_restart(close, "munge"),), is_cause=True)
    return None


def _daemons(run: CheckRun) -> list[Daemon]:
    return [Daemon(node, "munge", explain=_writable_by_others) for node in run.nodes if uses_munge(run.cluster)]


CHECK = Check(
    "munge",
    _credentials,
    needs=("accounts", "daemons", "clocks"),
    stages=("munge",),
    order=100,
    concerns=r"munge|crypto|ssl",
    replay=lambda run, node: ROUND_TRIP,
)
DIAGNOSIS = Diagnosis((CHECK,), hooks=(DAEMONS.add(_daemons), PUBLIC_TREES.always("/run/munge")))
