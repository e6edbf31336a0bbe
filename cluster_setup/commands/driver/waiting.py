"""Changes that would break running work. They wait, unless the administrator has asked otherwise."""

from collections.abc import Iterator

from cluster_setup.core.names import first_few
from cluster_setup.core.remote import NodeError, Remote
from cluster_setup.core.results import Finding
from cluster_setup.core.shell import Shell
from cluster_setup.core.text import printable

_SHOWN = 12


def describe_work(node: Remote, listing: Shell) -> str:
    """Run a script of `resources.running_work`, and return what it lists as a phrase, which may be empty."""
    outcome = node.run(listing)
    if not outcome.ok:
        return f"work that could not be listed ({outcome.complaint})"
    return first_few(sorted(set(printable(outcome.stdout).splitlines())), _SHOWN)


def reason_to_wait(node: Remote, listing: Shell, subject: str, change: str) -> NodeError | None:
    """Return why `subject` must wait, if the script lists any work that `change` would break."""
    if not (listing and (work := describe_work(node, listing))):
        return None
    fix = "Run this again when that work has ended. To go on at its cost, give --interrupt-jobs."
    return NodeError(f"{subject} waits: to {change} would break {work}", fix=fix, id="jobs-running")


def interruption_warnings(node: Remote, listing: Shell, change: str) -> Iterator[Finding]:
    """Yield a warning that names the work which `change` may break, for a run with --interrupt-jobs."""
    if listing and (work := describe_work(node, listing)):
        fix = "That work is not cancelled. Tell its owners, who may have to start it again."
        cause = f"to {change} may break {work}"
        yield Finding(id="jobs-interrupted", severity="warning", nodes=(node.name,), cause=cause, fix=fix)
