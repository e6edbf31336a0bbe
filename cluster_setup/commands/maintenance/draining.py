"""`drain` and `resume`. They ask only the head, so they also work on a node that is down."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cluster_setup.client.slurm.nodes import MAINTENANCE, SINFO, SlurmNode
from cluster_setup.commands.driver.run import Run
from cluster_setup.commands.driver.start import load_inventory, named_nodes, open_run
from cluster_setup.core.errors import UsageError
from cluster_setup.core.names import fold
from cluster_setup.core.remote import NodeError
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.results import Change, Finding, Report
from cluster_setup.core.shell import Shell, words
from cluster_setup.core.text import excerpt
from cluster_setup.features.slurm import node_states
from cluster_setup.features.slurm.settings import uses_slurm


class Scheduler:
    """Reads and changes the nodes' states in Slurm, by their names in the inventory, and reports each change."""

    def __init__(self, run: Run) -> None:
        self._run, self._head = run, run.fleet[run.cluster.head.name]

    def states(self) -> dict[str, SlurmNode]:
        listed = node_states.parse(self._ask(SINFO))
        return {node.name: listed[node.label] for node in self._run.cluster.nodes if node.label in listed}

    def jobs_on(self, nodes: Collection[str]) -> str:
        """Return a line for each job that is on any of the nodes."""
        options = ("--noheader", "--all", "--states=R,S,CG,CF", "--format=job %A of %u on %N, with %L left")
        return self._ask(words("squeue", options, f"--nodelist={self._labels(nodes)}"))

    def drain(self, nodes: Collection[str], reason: str) -> None:
        # scontrol takes a quotation mark off each end, and one at the end may be the administrator's.
        if nodes:
            self._update(nodes, "drain", "State=DRAIN", f'Reason="{MAINTENANCE}{reason}"')

    def resume(self, nodes: Collection[str]) -> None:
        if nodes:
            self._update(nodes, "resume", "State=RESUME")
            self._ask(node_states.await_registration(self._labels(nodes)))

    def _update(self, nodes: Collection[str], what: str, *values: str) -> None:
        self._ask(words("scontrol", "update", f"NodeName={self._labels(nodes)}", values))
        self._run.report.changes += [Change(node, "maintenance", what) for node in nodes]

    def _labels(self, nodes: Collection[str]) -> str:
        return ",".join(self._run.cluster.by_name[node].label for node in nodes)

    def _ask(self, script: Shell) -> str:
        if not (outcome := self._head.run(script)).ok:
            fix = "Run `cluster-setup verify`, which looks for the cause."
            raise NodeError(
                "Slurm's controller does not answer, or refuses", outcome.complaint, fix, "slurm-controller-down"
            )
        return outcome.stdout


def drain(inventory: str, patterns: Collection[str], reason: str, progress: Progress) -> Report:
    if not reason.strip() or not reason.isprintable():
        raise UsageError("--reason: say on one line why the nodes are drained. Users see it in `status`.")
    with _maintenance(inventory, patterns, "drain", progress) as (report, slurm, states):
        slurm.drain(
            [node for node, state in states.items() if state.reason != MAINTENANCE + reason.strip()], reason.strip()
        )
        if states and (jobs := slurm.jobs_on(states)):
            report.notes.append(f"No new job starts there. These go on until they end:\n{excerpt(jobs)}")
    return report


def resume(inventory: str, patterns: Collection[str], progress: Progress) -> Report:
    with _maintenance(inventory, patterns, "resume", progress) as (report, slurm, states):
        slurm.resume([node for node, state in states.items() if state.state.startswith(("drain", "down", "fail"))])
        if silent := [node for node, state in slurm.states().items() if node in states and "*" in state.state]:
            report.notes.append(
                f"Slurm has not heard from {fold(silent)} lately. Run `cluster-setup verify` to find the cause."
            )
    return report


@contextmanager
def _maintenance(
    inventory: str, patterns: Collection[str], command: str, progress: Progress
) -> Iterator[tuple[Report, Scheduler, dict[str, SlurmNode]]]:
    """Yield the report, the scheduler, and the states of the nodes that the patterns name."""
    with open_run(load_inventory(inventory), progress, logged_as=command) as run:
        nodes, head = named_nodes(run.cluster, patterns, "NODES"), run.cluster.head
        if not uses_slurm(run.cluster):
            raise UsageError(f"{command} needs Slurm, which the inventory leaves out.")
        if head.name in nodes and not run.cluster.computes(head):
            raise UsageError(f"NODES: {head.name} runs no jobs, so Slurm does not list it.")
        try:
            run.connect_to_head()
            states = (slurm := Scheduler(run)).states()
            if unknown := tuple(node for node in nodes if node not in states):
                run.report.findings.append(
                    Finding(
                        id="slurm-node-unknown",
                        nodes=unknown,
                        cause="Slurm does not list the node",
                        fix="Provision it first.",
                    )
                )
            yield run.report, slurm, {node: states[node] for node in nodes if node in states}
        except NodeError as error:
            raise error.on(head.name) from None
