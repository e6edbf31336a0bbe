"""Run the failing step again, and collect its output, its failed system calls and the errors in the logs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cluster_setup.core.diagnosis.check import Check
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import keep_going, sh_file
from cluster_setup.features.causes.wording import masked
from cluster_setup.features.daemons.explain import PORT_PROBE
from cluster_setup.features.ssh import routes

_TROUBLE = re.compile(r"(?i)error|fail|fatal|denied|refus|\bkill|cannot|unable|segfault|too many|no space|time[d ]*out")
# Programs try paths and options in turn, so these errors are everyday ones.
_FAILED_CALL = re.compile(
    r'(\w+)\((?:[^"\n]*"(/[^"\n]*)")?.* = -1 '
    r"(?!ENOENT|EAGAIN|EINTR|EINPROGRESS|ECHILD|ENOTTY|EEXIST|EINVAL)(E\w+ \(.*\))"
)
_USED_PATH = re.compile(r'(?m)^(?:\[pid +\d+\] )?\w+\([^"\n]*"(/[^"\n]*)".* = \d')


@dataclass(frozen=True)
class Trace:
    """What one node printed and logged when the step was run again."""

    lines: Sequence[str] = ()
    """Failed system calls and lines of the logs, which may be shown."""
    output: str = ""
    """The step's output. It may quote a user's files, so it is never shown."""
    touched: frozenset[str] = frozenset()
    """The paths that the step used."""

    def without(self, others: Iterable["Trace"]) -> "Trace":
        """Return this trace without the lines that the others have too."""
        common = {_without_numbers(line) for each in others for line in (*each.lines, *each.output.splitlines())}
        lines = {_without_numbers(line): line for line in self.lines if _without_numbers(line) not in common}
        output = "\n".join(line for line in self.output.splitlines() if _without_numbers(line) not in common)
        return Trace(list(lines.values()), output, self.touched)


def collect(run: CheckRun, check: Check | None, nodes: Sequence[str]) -> dict[str, Trace]:
    """Run the check's smallest step on each node, under strace if the node has that. Then read the logs."""
    outputs = {}
    if check and (replay := check.replay):
        with_user = [node for node in nodes if node in run.with_job_user]
        traced = routes.ask_in_logins(
            run, lambda node: sh_file(__name__, "trace.sh", step=str(replay(run, node))), with_user, 25
        )
        outputs = {node: outcome.stdout for node, outcome in traced.items()}
    logs = run.ask(Script(keep_going(sh_file(__name__, "logs.sh", seconds=run.age + 60)), 10), nodes)
    return {node: parse(outputs.get(node, ""), outcome.stdout) for node, outcome in logs.items()}


def parse(trace: str, log: str) -> Trace:
    calls = (f"{call} {path}: {error}".replace(" :", ":") for call, path, error in _FAILED_CALL.findall(trace))
    said = (line for line in log.splitlines() if _TROUBLE.search(line) and PORT_PROBE not in line)
    output = "\n".join(line for line in trace.splitlines() if not re.search(r"\) += |<unfinished|resumed>", line))
    return Trace([masked(line) for line in (*said, *calls)], output, frozenset(_USED_PATH.findall(trace)))


def _without_numbers(line: str) -> str:
    """Drop each word that has a digit, since PIDs, times and addresses differ between nodes."""
    return re.sub(r"\w*\d\w*", "", line)
