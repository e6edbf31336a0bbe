"""Which of each node's ports carry jobs."""

from collections import Counter, defaultdict
from collections.abc import Collection

from cluster_setup.core.inventory import Node
from cluster_setup.core.survey.facts import Facts
from cluster_setup.core.survey.survey import Survey
from cluster_setup.features.rdma.settings import RdmaNodeSettings, RdmaSettings
from cluster_setup.features.rdma.survey import Fabric, Kind, Port

ROCE_GIGABITS = 100
"""Most slower server NICs can do RoCE too, on networks that nobody has set up for it."""

Ports = tuple[Port, ...]


def visible(facts: Facts) -> Ports:
    return tuple(port for port in facts[Fabric].ports if port.has_file or not facts.container)


def ports(survey: Survey, node: str) -> Ports:
    """Those that jobs are to use, even if they are down just now."""
    return survey.once(_choose).get(node, ())


def in_use(survey: Survey) -> bool:
    return bool(survey.once(_choose))


def joins(survey: Survey, nodes: Collection[str]) -> bool:
    """Whether all these nodes have ports of one kind."""
    return len(nodes) > 1 and bool(set.intersection(*({port.kind for port in ports(survey, node)} for node in nodes)))


def is_mixed(survey: Survey, nodes: Collection[str]) -> bool:
    return len(nodes) > 1 and any(ports(survey, node) for node in nodes) and not joins(survey, nodes)


def is_automatic(node: Node) -> bool:
    """An empty `rdma_ports` is a choice too."""
    return "rdma_ports" not in node.settings.model_fields_set


def _choose(survey: Survey) -> dict[str, Ports]:
    if not survey.settings[RdmaSettings].rdma:
        return {}
    infiniband, roce = _expected(survey, "InfiniBand"), _expected(survey, "RoCE")
    chosen = {
        node.name: (infiniband[node.name] or roce[node.name]) if is_automatic(node) else _named(node, facts)
        for node, facts in survey.present
    }
    return {node: own for node, own in chosen.items() if own}


def _named(node: Node, facts: Facts) -> Ports:
    """A device stands for its active ports, or for all if none is active."""
    chosen: list[Port] = []
    for name in node.settings[RdmaNodeSettings].rdma_ports:
        own = [port for port in visible(facts) if port.is_called(name)]
        chosen += [port for port in own if port.active] or own
    return tuple(dict.fromkeys(chosen))


def _is_fit(port: Port, facts: Facts) -> bool:
    meant = port.interface in facts.interfaces.values() and (port.software or port.gigabits >= ROCE_GIGABITS)
    return port.active and (port.kind == "InfiniBand" or meant)


def _expected(survey: Survey, kind: Kind) -> dict[str, Ports]:
    """The fit ports, and those in which a node falls short of most nodes that have the same ports.

    So a link that fails is a fault to report. It does not quietly become the new configuration.
    """
    present = {node.name: [port for port in visible(facts) if port.kind == kind] for node, facts in survey.present}
    fit = {
        node: frozenset(port.name for port in own if _is_fit(port, survey.facts[node])) for node, own in present.items()
    }
    alike = defaultdict(list)
    for node, own in present.items():
        alike[frozenset(port.name for port in own)].append(node)
    expected = {}
    for nodes in alike.values():
        votes = Counter(fit[node] for node in nodes)
        usual = max(votes, key=lambda names: (votes[names], len(names)))
        for node in nodes:
            names = usual if fit[node] < usual else fit[node]
            expected[node] = tuple(port for port in present[node] if port.name in names)
    return expected
