"""An active firewall trusts the cluster's addresses. It is never switched on or off."""

from collections.abc import Iterator

from cluster_setup.resources.firewall import Trust
from cluster_setup.resources.resource import Resource
from cluster_setup.stages.stage import Stage, View


def _trust(view: View) -> Iterator[Resource]:
    if view.facts.firewall:
        yield Trust(view.facts.firewall, tuple(view.survey.addresses.values()), membership=True)


STAGE = Stage("firewall", (_trust,))
