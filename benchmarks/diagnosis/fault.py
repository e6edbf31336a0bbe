"""A fault from a public report, with the answer by which `verify` is scored."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Fault:
    name: str
    source: str
    """The address of the report."""
    node: Literal["n1", "n2", "n3"]
    script: str
    """Bash that brings it about, for root on the node."""
    undo: str
    stops: Literal["srun", "sbatch", "mpirun", "torch"]
    """The ordinary job that it makes fail or hang."""
    cause: str
    """A pattern that the first error must hold to have named the cause. It was written before any run."""
