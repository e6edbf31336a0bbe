"""An active firewall trusts the cluster's addresses. It is never switched on or off."""

from collections.abc import Iterator

from cluster_setup.core.resources.resource import Resource
from cluster_setup.core.stage import Stage, View
from cluster_setup.features.network.resources import Trust


def _trust(view: View) -> Iterator[Resource]:
    if view.facts.firewall:
        yield Trust(view.facts.firewall, tuple(view.survey.addresses.values()), membership=True)


STAGE = Stage("firewall", (_trust,))
