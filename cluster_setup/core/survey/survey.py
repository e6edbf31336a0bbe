"""All nodes' facts at one moment, and what follows from them together."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

from cluster_setup.core.hooks import Contribution
from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.inventory.settings import Settings
from cluster_setup.core.survey.facts import Facts

P = ParamSpec("P")
T = TypeVar("T")


def short_name(name: str) -> str:
    """Return a host name without its domain."""
    return name.partition(".")[0]


@dataclass(frozen=True)
class Survey:
    """The inventory, the facts of its nodes, and the options of this run that stages need to know."""

    cluster: Cluster
    facts: Mapping[str, Facts]
    """The facts of each node that answered, by its name."""
    targets: frozenset[str]
    """The nodes that this run provisions. Stages may count on them to get what they still lack."""
    take_over: frozenset[str] = frozenset()
    may_reboot: bool = False
    skipped: frozenset[str] = frozenset()
    """The stages that --skip names."""
    keys_to_rotate: frozenset[str] = field(default=frozenset(), repr=False)
    """The SHA-256 of each secret key that is to be replaced."""
    tunnel: str | None = field(default=None, repr=False)
    """The URL at which nodes find the controller's proxy."""
    _known: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    _rosters: dict[str, tuple[str, ...] | None] = field(default_factory=dict, init=False, repr=False)
    _entries: list[tuple[str, str, Node, list[str]]] = field(default_factory=list, init=False, repr=False)

    @property
    def settings(self) -> Settings:
        return self.cluster.settings

    @property
    def contributions(self) -> tuple[Contribution, ...]:
        return self.cluster.contributions

    @property
    def head(self) -> Facts:
        return self.facts[self.cluster.head.name]

    @cached_property
    def present(self) -> list[tuple[Node, Facts]]:
        """The nodes that answered, the head first."""
        nodes = sorted(self.cluster.nodes, key=lambda node: node != self.cluster.head)
        return [(node, self.facts[node.name]) for node in nodes if node.name in self.facts]

    def once(self, derive: Callable[Concatenate["Survey", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Return `derive(self, ...)`, computed only the first time. Repeating it for each of N nodes would take N²."""
        if (key := (derive, *args, *kwargs.items())) not in self._known:
            self._known[key] = derive(self, *args, **kwargs)
        known: T = self._known[key]
        return known

    def node_with_download(self, download: str) -> str | None:
        """Return the address of a node that has the download in its cache, if any has."""
        return self._holders.get(download)

    @cached_property
    def _holders(self) -> dict[str, str]:
        return {name: facts.address for _, facts in reversed(self.present) for name in facts.cached}

    def recorded_entries(self, file: str, pattern: str, node: Node) -> list[str]:
        """Return a node's entries in one of the head's files. `pattern` has `{}` for the name, in its first line."""
        if self.cluster.head.name not in self.facts:
            return []
        entry = re.compile(pattern.replace("{}", re.escape(node.label)), re.MULTILINE)
        text = self.head.files.get(file, "")
        matches = (entry.match(text, start) for start in self.once(_lines_by_word, file).get(node.label, ()))
        return [match[0] for match in matches if match]

    def roster(
        self, file: str, pattern: str, lines: Callable[[Node, Facts], list[str] | None]
    ) -> tuple[str, ...] | None:
        """Return the lines of a file that lists the nodes, or None while a target has yet to produce its own.

        `lines` gives one node's, or None if they are not known. A node that cannot be asked keeps the lines that the
        head has for it, which `recorded_entries` finds by `pattern`.
        """
        if file not in self._rosters:
            self._rosters[file] = None
            found = []
            for node in self.cluster.nodes:
                own = lines(node, self.facts[node.name]) if node.name in self.facts else None
                if own is None and node.name in self.targets:
                    return None
                found += self.recorded_entries(file, pattern, node) if own is None else own
                self._entries.extend([] if own is None else [(file, pattern, node, own)])
            self._rosters[file] = tuple(found)
        return self._rosters[file]

    def changed_entries(self) -> dict[str, list[tuple[str, list[str], list[str]]]]:
        """Return (file, the head's lines, current lines) for each node whose entry in a `roster` so far has changed."""
        changed = defaultdict(list)
        for file, pattern, node, lines in self._entries:
            if (recorded := self.recorded_entries(file, pattern, node)) != lines:
                changed[node.name].append((file, recorded, lines))
        return changed


def _lines_by_word(survey: Survey, file: str) -> dict[str, list[int]]:
    """Index one of the head's files: return, for each word, the offsets of the lines that have it."""
    starts = defaultdict(list)
    for line in re.finditer(r".+", survey.head.files.get(file, "")):
        for word in set(re.split(r"[\s,=@]", line[0])):
            starts[word].append(line.start())
    return starts
