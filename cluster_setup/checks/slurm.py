"""Slurm's daemons agree, every node is in service, and the job user can run a step on each."""

import re
from dataclasses import replace
from shlex import quote

from cluster_setup.checks import routes
from cluster_setup.checks.check import Check, Observations, Skipped, Symptom
from cluster_setup.checks.exam import Exam
from cluster_setup.checks.explain.slurm import failed_step, out_of_service, refused_everywhere
from cluster_setup.checks.explain.units import complaints, restart
from cluster_setup.checks.pairs import odd_ones
from cluster_setup.engine import Outcome, Script
from cluster_setup.launch import as_login
from cluster_setup.resources.slurm import UNHEALTHY
from cluster_setup.results import Command
from cluster_setup.stages.slurm_versions import incompatible
from cluster_setup.survey import slurm_nodes
from cluster_setup.survey.paths import ENV_SH, SLURM_CONF
from cluster_setup.survey.slurm_nodes import SlurmNode
from cluster_setup.text import excerpt


def _sinfo(exam: Exam) -> Outcome | None:
    if exam.cluster.settings.slurm and exam.head in exam.nodes:
        return exam.on(exam.head, slurm_nodes.SINFO, timeout=6)
    return None


def states(exam: Exam) -> dict[str, SlurmNode]:
    """By node name. Empty without Slurm, or without an answer from it."""
    return exam.once(_states)


def _states(exam: Exam) -> dict[str, SlurmNode]:
    answer = exam.once(_sinfo)
    return slurm_nodes.by_node(answer.stdout, exam.survey, exam.computing) if answer and answer.ok else {}


def steps(exam: Exam) -> dict[str, Outcome]:
    """Each free node submits a step to itself, which prints its limits. Not one waits in the queue."""

    def step(node: str) -> Script:
        state = states(exam)[node]
        where = f"--nodelist={quote(state.name)} --partition={quote(state.partitions[0])}"
        options = f"{where} --immediate={5 * exam.fleet.pace} --time=1 --chdir=/"
        run = f"srun --job-name=cluster-setup-verify {options} sh -c {quote(routes.LIMITS)}"
        if not exam.managed:  # Its Slurm may pass on the limits of the login that submits.
            return Script(as_login(exam.user, ["sh", "-c", run]), 15)
        return Script(f"[ ! -r {ENV_SH} ] || . {ENV_SH}\n{run}", 12, exam.user)

    unfit = _unfit(exam)
    return exam.ask(step, [node for node, state in states(exam).items() if state.is_free and node not in unfit])


def _unfit(exam: Exam) -> set[str]:
    if exam.head in exam.faulty("ports", "packets", "clocks", "munge"):
        return set(exam.nodes)
    return exam.faulty(*CHECK.needs) | set(exam.nodes).difference(routes.with_user(exam))


def _scheduling(exam: Exam) -> Observations:
    yield from _agreement(exam)
    answer, head = exam.once(_sinfo), exam.head
    if answer is None or not answer.ok:
        yield Skipped(set(exam.nodes) - {head}, "Slurm's controller does not answer")
        if answer:
            evidence = f"{excerpt(answer.complaint, 3)}\n{complaints(exam, head, 'slurmctld')}"
            yield Symptom(
                "slurm-controller-down",
                (head,),
                "Slurm's controller does not answer",
                evidence,
                commands=(restart("slurmctld"),),
            )
        return
    partitions = exam.on(head, "sinfo --noheader --all --format='%R %a'").stdout
    for name, availability in re.findall(r"(?m)^(\S+) (?!up$)(\S+)$", partitions):
        cause, command = (
            f"the Slurm partition {name} is {availability}",
            f"scontrol update PartitionName={quote(name)} State=UP",
        )
        yield Symptom("slurm-partition-down", (head,), cause, commands=(command,), root=True)

    unfit = _unfit(exam)
    for node in exam.computing:
        state = states(exam).get(node)
        if state is None:
            yield Symptom(
                "slurm-node-unknown",
                (node,),
                "it is in no Slurm partition",
                advice=f"List it in {SLURM_CONF}.",
                involves=[head],
            )
        elif (state.is_busy and state.reason == "none") or state.state.startswith(("maint", "reserved")):
            yield Skipped([node], f"it is {state.state} in Slurm, so no step was run")
        elif state.reason.startswith(UNHEALTHY) and exam.cluster.settings.health_check:
            yield Skipped([node], "the health check has drained it")
        elif not state.is_free:
            yield out_of_service(exam, node, state, fit=node not in unfit)
        elif node in unfit:
            yield Skipped([node], "another fault would stop a step there")
    yield from _failed_steps(exam)


def _agreement(exam: Exam) -> Observations:
    versions = {node: exam.facts[node].slurm_version for node in exam.nodes if exam.facts[node].slurm_version}
    for finding in incompatible(versions, exam.head):
        yield replace(Symptom.of(finding), root=True)
    if exam.managed:  # Then drift says which copy is wrong, and needs no majority for that.
        return
    answers = exam.ask(Script(f"[ -s {SLURM_CONF} ] && grep -v '^\\s*\\(#\\|$\\)' {SLURM_CONF} | sha256sum", 5))
    digests = {node: outcome.stdout for node, outcome in answers.items() if outcome.ok}
    good, different = odd_ones(digests) if digests else ("", [])
    for node in different:
        theirs, ours = (set(exam.on(each, f"cat {SLURM_CONF}").stdout.splitlines()) for each in (node, good))
        evidence = "\n".join(
            [
                *(f"{node}: {line}" for line in sorted(theirs - ours)[:3]),
                *(f"{good}: {line}" for line in sorted(ours - theirs)[:3]),
            ]
        )
        copy = Command((good,), f"scp {SLURM_CONF} {exam.label(node)}:{SLURM_CONF} && scontrol reconfigure")
        yield Symptom(
            "slurm-conf-differs", (node,), f"its slurm.conf differs from {good}'s", evidence, commands=(copy,)
        )


def _failed_steps(exam: Exam) -> Observations:
    outcomes = exam.once(steps)
    failed = {node: outcome for node, outcome in outcomes.items() if "NOFILE=" not in outcome.stdout or not outcome.ok}
    for node in [node for node, outcome in failed.items() if slurm_nodes.NO_ROOM.search(outcome.stderr)]:
        yield Skipped([node], f"Slurm had no room for a step: {excerpt(failed.pop(node).stderr, 1)}")
    explained = {node: failed_step(exam, node, outcome) for node, outcome in failed.items()}
    if len(failed) == len(outcomes) > 1 and not any(symptom.root for symptom in explained.values()):
        node = next(iter(failed))
        yield refused_everywhere(
            exam, list(failed), states(exam)[node].partitions[0], excerpt(failed[node].complaint, 4)
        )
    else:
        yield from explained.values()


CHECK = Check(
    "slurm",
    _scheduling,
    needs=("accounts", "names", "ports", "packets", "clocks", "scratch", "daemons", "munge", "devices"),
    stages=("slurm",),
    applies=lambda survey: survey.cluster.settings.slurm,
)
