"""`exec`: one command on many nodes. It needs only SSH and sudo, so it also works on nodes that are bare or unwell."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from tempfile import gettempdir

from cluster_setup.commands.driver.start import load_inventory, open_run
from cluster_setup.core.remote import NodeError, Remote
from cluster_setup.core.report.answers import Answer, Spool
from cluster_setup.core.report.progress import Progress
from cluster_setup.core.results import Finding
from cluster_setup.features.jobs.command import RemoteCommand


@dataclass(frozen=True)
class Execution:
    """The result of `exec`."""

    answers: list[Answer]
    """Each distinct answer, the most common first."""
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return not self.findings and not any(answer.status for answer in self.answers)


@contextmanager
def execute(
    inventory: str, command: Sequence[str], limit: Collection[str], user: str, timeout: int
) -> Iterator[Execution]:
    """Run the command, and keep its outputs until the block ends. A single argument is run as a line of shell."""
    remote_command = RemoteCommand(["bash", "-c", command[0]] if len(command) == 1 else command, user, timeout)
    distinct: dict[tuple[int, bytes], Answer] = {}

    def ask(node: Remote) -> Answer:
        node.connect()
        output = spools.enter_context(closing(Spool()))
        try:
            status = remote_command.run(node, output.write)
        except OSError as error:
            output.close()
            cause = f"the node's output cannot be kept in {gettempdir()} on this machine: {error.strerror}"
            raise NodeError(cause, fix="Make room there, or set TMPDIR to a directory that has more.") from None
        answer = distinct.setdefault((status, output.digest), Answer(status, output))
        if answer.output is not output:
            output.close()
        return answer

    with ExitStack() as spools:
        with open_run(load_inventory(inventory), Progress(), limit) as run:
            try:
                answers, errors = run.fleet.each((name for name in run.cluster.by_name if name in run.in_limit), ask)
            except KeyboardInterrupt:
                remote_command.stop(run.fleet)
                raise
            run.mark_failed(errors)
        for node, answer in answers.items():
            answer.nodes.append(node)
        yield Execution(sorted(dict.fromkeys(answers.values()), key=lambda each: -len(each.nodes)), run.report.findings)
