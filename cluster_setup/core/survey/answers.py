"""What happens when a node's answer cannot be parsed."""

from collections.abc import Iterator
from contextlib import contextmanager

from cluster_setup.core.remote import NodeError
from cluster_setup.core.text import excerpt


@contextmanager
def parsing(question: str) -> Iterator[None]:
    """Turn a failure to parse one node's answer into a `NodeError`, so that only that node fails."""
    try:
        yield
    except (ValueError, LookupError, StopIteration, ArithmeticError) as error:
        cause, evidence = f"the node's answer to {question} cannot be parsed", f"{type(error).__name__}: {error}"
        fix = "Look on the node for a damaged or replaced system program. If there is none, report this as a bug."
        raise NodeError(cause, excerpt(evidence[:200]), fix, id="unexpected-answer") from error
