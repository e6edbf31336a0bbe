"""`exec`: one command on many nodes. It needs only SSH and sudo, so it also works on nodes that are bare or unwell."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cluster_setup.actions.opening import open_run
from cluster_setup.engine import Outcome, Remote
from cluster_setup.inventory import load
from cluster_setup.launch import as_login
from cluster_setup.report.progress import Progress
from cluster_setup.results import Finding


@dataclass(frozen=True)
class Execution:
    answers: dict[Outcome, list[str]]
    """Each distinct answer with the nodes that gave it, the commonest first."""
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return not self.findings and all(answer.ok for answer in self.answers)


def execute(inventory: str, command: Sequence[str], limit: Collection[str], user: str, timeout: int) -> Execution:
    """One word is a line of shell. Several are a program and its arguments."""
    argv = ["bash", "-c", command[0]] if len(command) == 1 else list(command)

    def ask(node: Remote) -> Outcome:
        node.connect()
        # Inside the login, which has a session of its own that a time limit from outside would not reach.
        return node.run(as_login(user, ["timeout", "--kill-after=2", str(timeout), *argv]) + " 2>&1", timeout + 15)

    with open_run(load(inventory), Progress(), limit) as run:
        outcomes, errors = run.fleet.each((name for name in run.cluster.by_name if name in run.wanted), ask)
        run.lose(errors)
    answers = defaultdict(list)
    for node, outcome in outcomes.items():
        answers[outcome].append(node)
    return Execution(dict(sorted(answers.items(), key=lambda answer: -len(answer[1]))), run.report.findings)
