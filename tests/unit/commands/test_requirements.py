"""Which nodes test a requirement themselves, and which share another's result."""

from types import SimpleNamespace

import pytest

from cluster_setup.commands.driver.preflight import outcome_of
from cluster_setup.core.remote import NodeError, Outcome, Script
from cluster_setup.core.remote.once import Once
from cluster_setup.core.resources.resource import Requirement

NEED = Requirement(Script("rehearse"), NodeError("", fix="", id="no-package-source"), digest_script=Script("digest"))
ONE, OTHER, UNKNOWN = Outcome(0, "one"), Outcome(0, "other"), Outcome(1)


@pytest.mark.parametrize(
    ("nodes", "rehearsing", "statuses"),
    [
        ([(ONE, 0), (ONE, 0), (ONE, 0)], [0], [0, 0, 0]),
        ([(ONE, 0), (OTHER, 9), (ONE, 0)], [0, 1], [0, 9, 0]),
        ([(ONE, 7), (ONE, 8), (ONE, 0)], [0, 1, 2], [7, 8, 0]),
        ([(UNKNOWN, 0), (UNKNOWN, 9)], [0, 1], [0, 9]),
    ],
)
def test_only_a_success_on_a_like_node_spares_another(nodes, rehearsing, statuses):
    fleet, rehearsed = SimpleNamespace(once=Once()), []

    def outcome(number, digest, status):
        def batch(scripts):
            if scripts == [NEED.digest_script]:
                return [digest]
            rehearsed.append(number)
            return [Outcome(status)]

        return outcome_of(NEED, SimpleNamespace(batch=batch, fleet=fleet))

    assert [outcome(number, *node).status for number, node in enumerate(nodes)] == statuses
    assert rehearsed == rehearsing
