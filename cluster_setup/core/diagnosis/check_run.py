"""What all checks are given: the cluster as surveyed, and a way to ask its nodes."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from cluster_setup.core.diagnosis.check import Check, Diagnosis, Phase, Symptom
from cluster_setup.core.diagnosis.pairs import Pair, rounds
from cluster_setup.core.feature import Feature
from cluster_setup.core.hooks import Contribution
from cluster_setup.core.inventory import Cluster
from cluster_setup.core.inventory.settings import Settings
from cluster_setup.core.remote import Fleet, NodeError, Outcome, Script
from cluster_setup.core.remote.once import Once
from cluster_setup.core.results import Link, SmokeResult
from cluster_setup.core.shell import BASH, Shell, keep_going, program, sh, words
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.core.survey.answers import parsing

T = TypeVar("T")

_LOST = Outcome(255, "", "the node stopped answering")


@dataclass
class CheckRun:
    """One run of the checks: the survey, the means to run scripts on nodes, and the results so far."""

    survey: Survey
    fleet: Fleet
    nodes: list[str]
    """The nodes that answered the survey, the head first if it did."""
    managed: bool = True
    """Whether we provisioned the cluster, so that what we set up can be expected."""
    quick: bool = False
    all_pairs: bool = False
    announce: Callable[[str], None] = lambda what: None

    symptoms: list[Symptom] = field(default_factory=list)
    smoke: SmokeResult | None = None
    lost: dict[str, NodeError] = field(default_factory=dict)
    """The nodes that have stopped answering, or whose answer could not be parsed."""
    links: list[Link] = field(default_factory=list)
    cleanup: ExitStack = field(default_factory=ExitStack)
    _began: float = field(default_factory=time.monotonic)
    _once: Once = field(default_factory=Once)

    @property
    def cluster(self) -> Cluster:
        return self.survey.cluster

    @property
    def settings(self) -> Settings:
        return self.cluster.settings

    @cached_property
    def checks(self) -> list[Check]:
        """All features' checks, ordered from causes to effects, whether or not they apply."""
        found = (check for diagnosis in self._diagnoses.values() for check in diagnosis.checks)
        return sorted(found, key=lambda check: (check.phase, check.order))

    def checks_in(self, phase: Phase) -> list[Check]:
        """Return the checks of a phase that apply to this cluster."""
        disabled = [each.checks for feature, each in self._diagnoses.items() if not feature.enabled(self.cluster)]
        enabled = (check for check in self.checks if not any(check in checks for checks in disabled))
        return [check for check in enabled if check.phase == phase and check.applies(self.survey)]

    @cached_property
    def contributions(self) -> tuple[Contribution, ...]:
        return (*self.cluster.contributions, *(hook for each in self._diagnoses.values() for hook in each.hooks))

    @cached_property
    def _diagnoses(self) -> dict[Feature, Diagnosis]:
        return {feature: feature.diagnosis() for feature in self.cluster.features if feature.diagnosis}

    @property
    def facts(self) -> Mapping[str, Facts]:
        return self.survey.facts

    @property
    def user(self) -> str:
        return self.cluster.job_user

    @property
    def head(self) -> str:
        return self.cluster.head.name

    @property
    def age(self) -> int:
        """The seconds since this run began. Older lines of a log may tell of a fault that has been repaired."""
        return math.ceil(time.monotonic() - self._began)

    @cached_property
    def computing(self) -> list[str]:
        """The compute nodes among `nodes`."""
        return [name for name in self.nodes if self.cluster.computes(self.cluster.by_name[name])]

    @cached_property
    def with_job_user(self) -> list[str]:
        """The nodes that have the job user's account."""
        return [name for name in self.nodes if self.user in self.facts[name].accounts]

    def label(self, node: str) -> str:
        return self.cluster.by_name[node].label

    def faulty(self, *checks: str) -> set[str]:
        """Return the nodes that have failed any of these checks, which must have finished."""
        failed = (each for each in self.symptoms if each.check in checks and each.severity == "error")
        return {node for symptom in failed for node in symptom.nodes}

    def rounds(self, nodes: list[str] | None = None) -> list[list[Pair]]:
        """Return the rounds of pairs to test among these nodes, or else among all."""
        return rounds(self.nodes if nodes is None else nodes, self.all_pairs)

    def costly_rounds(self, nodes: list[str], least: int) -> list[list[Pair]]:
        """Return the rounds for a test that is slow on each pair. With --quick on over four nodes, only `least`."""
        return self.rounds(nodes)[: least if self.quick and not self.all_pairs and len(nodes) > 4 else None]

    def ask(self, script: Script | Callable[[str], Script], nodes: Iterable[str] | None = None) -> dict[str, Outcome]:
        """Run a script on the nodes in parallel. A node that stops answering is left out, here and in later calls."""
        answers = self.ask_many(lambda name: [script(name) if callable(script) else script], nodes)
        return {name: outcomes[0] for name, outcomes in answers.items()}

    def ask_many(
        self, scripts: Callable[[str], list[Script]], nodes: Iterable[str] | None = None
    ) -> dict[str, list[Outcome]]:
        """Like `ask`, but run several scripts on each node in one round trip."""
        names = [name for name in (self.nodes if nodes is None else nodes) if name not in self.lost]
        answers, errors = self.fleet.each(names, lambda node: node.batch(scripts(node.name)))
        self.lost |= errors
        return answers

    def clean_up(self, script: Callable[[str], Script], nodes: Iterable[str]) -> None:
        """Run a script that ends or removes what a check has left on the nodes.

        Unlike `ask`, this includes a node whose answer could not be parsed, since that node still runs scripts.
        """
        names = [name for name in nodes if name not in self.lost or self.lost[name].id == "unexpected-answer"]
        _, errors = self.fleet.each(names, lambda node: node.batch([script(node.name)]))
        for name, error in errors.items():
            self.lost.setdefault(name, error)

    def on(self, node: str, text: Shell, user: str = "root", timeout: int = 10) -> Outcome:
        """Run shell text on one node to gather evidence. It goes on past commands that fail."""
        return self.ask(Script(keep_going(text), timeout, user), [node]).get(node, _LOST)

    @contextmanager
    def reading(self, node: str) -> Iterator[None]:
        """Guard the parsing of one node's answers. If that fails, the node joins `lost`, and the check goes on."""
        try:
            with parsing("a check"):
                yield
        except NodeError as error:
            self.lost.setdefault(node, error)

    def once(self, gather: Callable[["CheckRun"], T]) -> T:
        """Return `gather(self)`, which runs only for the first of the checks that need it."""
        return self._once(gather, lambda: gather(self))


def abandonable(text: Shell, seconds: int) -> Shell:
    """Return shell text that prints what `text` prints and then `status=N`, or else gives up after `seconds`.

    A process that waits for a frozen or vanished file system may be beyond even SIGKILL, so it is not waited for.
    """
    inner = words(*BASH, "-c", program(text).quoted)
    child = sh("timeout -s KILL $(({seconds} * PACE + 1)) {inner}; echo status=$?", seconds=seconds, inner=inner)
    reader = sh("timeout $(({seconds} * PACE)) cat <(exec 2>&1; {child})", seconds=seconds, child=child)
    return words("bash", "--norc", "-c", reader.quoted)  # Older versions have no <(...) in POSIX mode.
