"""A MUNGE credential that is made on one node is accepted on the others."""

import re
from dataclasses import replace
from shlex import quote

from cluster_setup.checks import routes
from cluster_setup.checks.check import Check, Observations, Skipped, Symptom
from cluster_setup.checks.exam import Exam
from cluster_setup.checks.explain.paths import blocked_path, paths_in
from cluster_setup.checks.explain.units import foreign_drop_in, restart
from cluster_setup.checks.pairs import Pair, culprits, in_all, odd_ones, summary
from cluster_setup.engine import Script
from cluster_setup.resources.resource import fields
from cluster_setup.results import Command
from cluster_setup.survey.paths import MUNGE_KEY

_ENCODE = """set -e; made=$(munge --no-input); said=$(munge --no-input | unmunge)
echo "credential=$made"; echo "now=$(date +%s)"
echo "$said" | sed -nE 's/^ENCODE_TIME:.*\\(([0-9]+)\\)/stamped=\\1/p'"""
_AGES = f"""echo written=$(stat -c %Y {MUNGE_KEY}) changed=$(stat -c %Z {MUNGE_KEY}) \
started=$(date +%s -d "$(systemctl show --property=ExecMainStartTimestamp munge | cut -d = -f 2)") | tr ' ' '\\n'"""


def _credentials(exam: Exam) -> Observations:
    yield Skipped(set(exam.nodes) - set(routes.with_user(exam)), f"there is no user {exam.user}")
    made = {}
    for node, outcome in exam.ask(Script(_ENCODE, 6, exam.user), routes.with_user(exam)).items():
        said = fields(outcome.stdout)
        if not outcome.ok:
            cause = f"{exam.user} cannot get a MUNGE credential"
            blocked = blocked_path(exam, node, exam.user, paths_in(outcome.stderr), cause, outcome.complaint)
            yield blocked or Symptom("munge-unusable", (node,), cause, outcome.complaint, commands=(restart("munge"),))
        elif abs(ahead := int(said["stamped"]) - int(said["now"])) > 30:
            cause = f"munged's clock is {abs(ahead)} s {'ahead of' if ahead > 0 else 'behind'} the node's"
            symptom = Symptom("clock-skew", (node,), cause, commands=(restart("munge"),), root=True)
            yield foreign_drop_in(exam, node, "munge", symptom) or symptom
        else:
            made[node] = said["credential"]

    tried = [pair for pairs in exam.rounds(list(made))[:4] for pair in pairs]

    def decode(node: str) -> list[Script]:
        return [
            Script(f"echo {quote(made[pair.source])} | unmunge", 6, exam.user) for pair in tried if pair.target == node
        ]

    failed = {
        pair: re.sub(r"\s+", " ", outcome.stderr.strip() or outcome.stdout.partition("\n")[0])
        for node, outcomes in exam.ask_many(decode, made).items()
        for pair, outcome in zip([pair for pair in tried if pair.target == node], outcomes, strict=True)
        if not outcome.ok
    }
    if failed:
        yield from _explain(exam, list(made), failed, tried)


def _explain(exam: Exam, nodes: list[str], failed: dict[Pair, str], tried: list[Pair]) -> Observations:
    ages = {node: fields(outcome.stdout) for node, outcome in exam.ask(Script(_AGES), nodes).items() if outcome.ok}
    # In a tie, the older key is the cluster's.
    good, different = odd_ones(
        {node: exam.facts[node].munge_key for node in sorted(ages, key=lambda node: ages[node]["written"])}
    )
    stale = [node for node, age in ages.items() if age["changed"] >= age["started"]]
    last = max(stale, key=lambda node: ages[node]["changed"], default="")
    for blamed, pairs in culprits(failed, tried, different or ([last] if last and len(nodes) == 2 else [])):
        evidence = summary(failed, pairs, 2)
        if "Invalid credential" not in evidence:
            cause = "its MUNGE credentials are not accepted"
            yield Symptom(
                "munge-refused", blamed, cause, evidence, commands=(restart("munge"),), involves=in_all(pairs)
            )
        elif set(blamed) <= set(different):
            copies = tuple(
                Command((good,), f"ssh {exam.label(node)} 'cat >{MUNGE_KEY} && systemctl restart munge' <{MUNGE_KEY}")
                for node in blamed
            )
            cause = f"its MUNGE key differs from {good}'s"
            yield Symptom("munge-key-differs", blamed, cause, evidence, commands=copies, root=True, involves=nodes)
        else:
            cause = "munged runs with another key than the one in its key file, and needs a restart"
            symptom = Symptom("munge-stale-key", blamed, cause, evidence, commands=(restart("munge"),), root=True)
            other = replace(symptom, cause="munged runs with another key")
            yield foreign_drop_in(exam, blamed[0], "munge", other, "key-file") or symptom


CHECK = Check(
    "munge",
    _credentials,
    needs=("accounts", "daemons", "clocks"),
    stages=("munge",),
    applies=lambda survey: survey.cluster.settings.slurm,
)
