"""The check slurm: the daemons agree, every node is in service, and the job user can run a step on each."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from cluster_setup.client.slurm.nodes import SINFO, SlurmNode
from cluster_setup.core.diagnosis.check import Check, Observations, Phase, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.pairs import outliers
from cluster_setup.core.paths import ENV_SH
from cluster_setup.core.remote import Outcome, Script
from cluster_setup.core.remote.login import as_login
from cluster_setup.core.results import Command
from cluster_setup.core.shell import Shell, lines, sh, words
from cluster_setup.core.text import excerpt
from cluster_setup.features.daemons.explain import logged_errors, restart
from cluster_setup.features.slurm import node_states
from cluster_setup.features.slurm.conf import NODE_SPOOL
from cluster_setup.features.slurm.explain import failed_step, out_of_service, refused_everywhere, slurm_daemon
from cluster_setup.features.slurm.resources import HEALTH_DRAIN_PREFIX
from cluster_setup.features.slurm.settings import uses_slurm
from cluster_setup.features.slurm.survey import SLURM_CONF, SlurmFacts
from cluster_setup.features.slurm.versions import incompatible
from cluster_setup.features.ssh import routes
from cluster_setup.features.ssh.privacy import after_mark, marked


def _sinfo(run: CheckRun) -> Outcome | None:
    if uses_slurm(run.cluster) and run.head in run.nodes:
        return run.on(run.head, SINFO, timeout=6)
    return None


def states(run: CheckRun) -> dict[str, SlurmNode]:
    """Return the compute nodes' states by node name: none if there is no Slurm, or it does not answer."""
    return run.once(_states)


def _states(run: CheckRun) -> dict[str, SlurmNode]:
    answer = run.once(_sinfo)
    with run.reading(run.head):
        if answer and answer.ok:
            return node_states.by_node(answer.stdout, run.survey, run.computing)
    return {}


def in_maintenance(run: CheckRun) -> Iterator[str]:
    """Yield the nodes that `drain` or `reboot` has taken out of service, even those that cannot be reached."""
    answer = run.once(_sinfo)
    with run.reading(run.head):
        listed = node_states.parse(answer.stdout) if answer and answer.ok else {}
        yield from (
            node.name for node in run.cluster.nodes if node.label in listed and listed[node.label].is_in_maintenance
        )


def trial_steps(run: CheckRun) -> dict[str, Outcome]:
    """Run a step on each node that is fit. It enters slurmd's spool, from which a batch job's script is run."""
    text = lines(routes.LIMITS, words("cd", NODE_SPOOL)) if run.managed else routes.LIMITS
    return ask_in_steps(run, text, states(run).keys() - _unfit(run))


def ask_in_steps(run: CheckRun, text: Shell, nodes: Collection[str]) -> dict[str, Outcome]:
    """Have each of the nodes that is free submit the text to itself, as the job user. No step waits in the queue."""

    def step(node: str) -> Script:
        state = states(run)[node]
        where = (f"--nodelist={state.name}", f"--partition={state.partitions[0]}")
        seconds = 5 * run.fleet.timeout_scale
        options = ("--job-name=cluster-setup-verify", f"--immediate={seconds}", "--time=1", "--chdir=/")
        command = marked(words("srun", options, where, "sh", "-c", text.quoted))
        if not run.managed:  # A Slurm that others set up may pass on the limits of the login that submits.
            return Script(as_login(run.user, ["sh", "-c", command.quoted]), 15)
        # env.sh sources vendors' scripts, which were not written to stop on errors.
        return Script(sh("set +eu; [ ! -r {env} ] || . {env}; set -eu\n{run}", env=ENV_SH, run=command), 12, run.user)

    answers = run.ask(step, [node for node, state in states(run).items() if state.is_free and node in nodes])
    return {node: after_mark(outcome) for node, outcome in answers.items()}


def _unfit(run: CheckRun) -> set[str]:
    """Return the nodes on which a step would fail because of a fault that another check has found."""
    if run.head in run.faulty("ports", "packets", "clocks", "munge"):
        return set(run.nodes)
    return run.faulty(*CHECK.needs) | set(run.nodes).difference(run.with_job_user)


def _scheduling(run: CheckRun) -> Observations:
    yield from _consistency(run)
    answer, head = run.once(_sinfo), run.head
    if answer is None or not answer.ok:
        yield Skipped(set(run.nodes) - {head}, "Slurm's controller does not answer")
        if answer:
            evidence = f"{excerpt(answer.complaint, 3)}\n{logged_errors(run, slurm_daemon(head, 'slurmctld'))}"
            yield Symptom(
                "slurm-controller-down",
                (head,),
                "Slurm's controller does not answer",
                evidence,
                commands=(restart("slurmctld"),),
            )
        return
    if not states(run) and head in run.lost:
        yield Skipped(run.nodes, "the head could not be examined")
        return
    partitions = run.on(head, sh("sinfo --noheader --all --format='%R %a'")).stdout
    for name, availability in re.findall(r"(?m)^(\S+) (?!up$)(\S+)$", partitions):
        cause = f"the Slurm partition {name} is {availability}"
        command = sh("scontrol update PartitionName={name} State=UP", name=name)
        yield Symptom("slurm-partition-down", (head,), cause, commands=(command,), is_cause=True)

    unfit = _unfit(run)
    for node in run.computing:
        state = states(run).get(node)
        if state is None:
            cause, advice = "the node is in no Slurm partition", f"List the node in {SLURM_CONF}."
            yield Symptom("slurm-node-unknown", (node,), cause, advice=advice, involves=[head])
        elif state.is_in_maintenance:
            cause = f"the node is drained for {state.reason}"
            advice = f"When it is fit for work, run `cluster-setup resume {node}`."
            yield Symptom("slurm-node-maintenance", (node,), cause, advice=advice, severity="warning", is_cause=True)
        elif (state.is_busy and state.reason == "none") or state.state.startswith(("maint", "reserved")):
            yield Skipped([node], f"the node is {state.state} in Slurm, so no step was run")
        elif state.reason.startswith(HEALTH_DRAIN_PREFIX):
            yield Skipped([node], "the health check has drained the node")
        elif not state.is_free:
            yield out_of_service(run, node, state, fit=node not in unfit)
        elif node in unfit:
            yield Skipped([node], "another fault would stop a step there")
    yield from _failed_steps(run)


def _consistency(run: CheckRun) -> Observations:
    """Report nodes whose Slurm version or slurm.conf does not fit the others'."""
    versions = {node: version for node in run.nodes if (version := run.facts[node][SlurmFacts].version)}
    for finding in incompatible(versions, run.head):
        yield replace(Symptom.of(finding), is_cause=True)
    if run.managed:  # Then drift says which copy is wrong, and needs no majority for that.
        return
    digest = sh(r"[ -s {conf} ] && sed '/^\s*\(#\|$\)/d' {conf} | sha256sum", conf=SLURM_CONF)
    answers = run.ask(Script(digest, 5))
    digests = {node: outcome.stdout for node, outcome in answers.items() if outcome.ok}
    good, different = outliers(digests) if digests else ("", [])
    for node in different:
        theirs, ours = (set(run.on(each, words("cat", SLURM_CONF)).stdout.splitlines()) for each in (node, good))
        evidence = "\n".join(
            [
                *(f"{node}: {line}" for line in sorted(theirs - ours)[:3]),
                *(f"{good}: {line}" for line in sorted(ours - theirs)[:3]),
            ]
        )
        copy = Command((good,), _copy_conf(run.label(node)))
        cause = f"the node's slurm.conf differs from {good}'s"
        yield Symptom("slurm-conf-differs", (node,), cause, evidence, commands=(copy,))


def _copy_conf(target: str) -> Shell:
    """Return a command that copies slurm.conf to the target. It keeps the old file, and never leaves half a new one."""
    return sh(
        "scp -p {conf} {target}:{conf}.new && ssh {target} mv --backup=numbered {conf}.new {conf}"
        " && scontrol reconfigure",
        conf=SLURM_CONF,
        target=target,
    )


def _failed_steps(run: CheckRun) -> Observations:
    outcomes = run.once(trial_steps)
    failed = {node: outcome for node, outcome in outcomes.items() if "NOFILE=" not in outcome.stdout or not outcome.ok}
    for node in [node for node, outcome in failed.items() if node_states.NO_ROOM.search(outcome.stderr)]:
        yield Skipped([node], f"Slurm had no room for a step: {excerpt(failed.pop(node).stderr, 1)}")
    explained = {node: failed_step(run, node, outcome) for node, outcome in failed.items()}
    if len(failed) == len(outcomes) > 1 and not any(symptom.is_cause for symptom in explained.values()):
        node = next(iter(failed))
        yield refused_everywhere(run, list(failed), states(run)[node].partitions[0], excerpt(failed[node].complaint, 4))
    else:
        yield from explained.values()


CHECK = Check(
    "slurm",
    _scheduling,
    needs=("accounts", "names", "ports", "packets", "clocks", "scratch", "daemons", "munge", "devices"),
    stages=("slurm",),
    applies=lambda survey: uses_slurm(survey.cluster),
    phase=Phase.STEPS,
    order=20,
    supersedes=("slurm-version-window",),
    concerns=r"slurm|srun|munge|cgroup|spank|prolog|epilog|hwloc|pmix|^firewall ",
    replay=lambda run, node: words(
        "srun", "-vv", "--immediate=5", "--time=1", "--chdir=/", f"--nodelist={run.label(node)}", "true"
    ),
)
