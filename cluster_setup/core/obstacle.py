"""States of a node in which a change would fail, and which are the administrator's to alter."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from cluster_setup.core.results import Command, Finding
from cluster_setup.core.shell import Shell


@dataclass(frozen=True)
class Refusal:
    """Why preflight refuses a node, and the way out. Nodes with equal refusals share a finding."""

    id: str
    cause: str
    advice: str
    command: Shell | None = None
    """What root can run on the node to clear the way."""

    def finding(self, nodes: tuple[str, ...]) -> Finding:
        commands = (Command(nodes, self.command),) if self.command else ()
        fix = "\n".join([self.advice, *map(str, commands)])
        return Finding(id=self.id, nodes=nodes, cause=self.cause, fix=fix, commands=commands)


@dataclass(frozen=True)
class Obstacle(ABC):
    """A state that would make a change fail. Preflight searches only where that is due, so idle runs pay nothing."""

    @abstractmethod
    def search(self) -> Shell:
        """Return a read-only script that prints a line for each thing that may be in the way.

        It runs on a node that may be bare. If it fails, that is no reason to refuse: the change itself will tell.
        """

    @abstractmethod
    def judge(self, line: str) -> Refusal | None:
        """Return the refusal for one line of the search's output, or None if that is harmless."""
