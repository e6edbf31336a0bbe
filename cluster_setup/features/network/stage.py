"""Have an active firewall trust the cluster's addresses. The firewall is never switched on or off."""

from collections.abc import Iterator

from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.stage import NodeContext, Stage
from cluster_setup.features.hosts.names import node_addresses
from cluster_setup.features.network.resources import Trust
from cluster_setup.features.network.survey import NetworkFacts


def trust(context: NodeContext) -> Iterator[Resource]:
    if firewall := context.facts[NetworkFacts].firewall:
        yield Trust(firewall, tuple(node_addresses(context.survey).values()), membership=True)


STAGE = Stage("firewall", (trust,))
