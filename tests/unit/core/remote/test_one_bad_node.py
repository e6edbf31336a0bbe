"""One bad node costs only itself."""

from collections import Counter
from functools import partial
from pathlib import Path

import gevent
import pytest

from cluster_setup.commands.driver.start import open_run
from cluster_setup.core.errors import UsageError
from cluster_setup.core.inventory import InventorySource
from cluster_setup.core.remote import NodeError
from cluster_setup.core.remote.relay import Relay
from cluster_setup.core.report.progress import Progress
from cluster_setup.features import all_features

RECEIVERS = [f"r{number}" for number in range(31)]


@pytest.fixture
def fleet(tmp_path):
    hosts = [(name, {}) for name in ("origin", *RECEIVERS)]
    source = InventorySource(
        "i.py", Path(), {"all": (hosts, {"ssh_known_hosts_file": str(tmp_path / "known")})}, all_features()
    )
    with open_run(source, Progress()) as run, gevent.Timeout(20):
        yield run.fleet


def pass_on(fleet, fault, origin="origin", dead=(), from_outside=False):
    """Return the nodes that failed, and who was asked to send. `fault` says what a copy raises, if anything."""
    relay, asked, sending = Relay(origin, lambda address: address not in dead), Counter(), set()

    def copy(receiver, source):
        assert source not in sending
        asked[source] += 1
        sending.add(source)
        gevent.sleep(0)
        sending.remove(source)
        if error := fault(source, receiver):
            raise error

    def receive(node):
        relay.receive(node.name, partial(copy, node.name), partial(copy, node.name, None) if from_outside else None)

    return {name: error.id for name, error in fleet.each(RECEIVERS, receive)[1].items()}, asked


@pytest.mark.parametrize("dead", [["r0"], []], ids=["dead", "only-its-copy-is-bad"])
def test_a_source_that_fails_costs_no_receiver(fleet, dead):
    failed, asked = pass_on(fleet, lambda source, _: source == "r0" and NodeError("rsync failed"), dead=dead)
    assert failed == {} and asked["r0"] >= 1
    assert not dead or asked["r0"] == 1


@pytest.mark.parametrize(
    ("error", "id"), [(NodeError("no room"), "change-failed"), (ValueError("a bug"), "unexpected-answer")]
)
def test_receivers_that_fail_cost_no_other(fleet, error, id):
    failed, _ = pass_on(fleet, lambda _, receiver: receiver in RECEIVERS[:5] and error)
    assert failed == dict.fromkeys(RECEIVERS[:5], id)


def test_a_dead_origin_is_tried_once(fleet):
    failed, asked = pass_on(fleet, lambda *_: NodeError("rsync failed"), dead=["origin"])
    assert list(failed) == RECEIVERS and asked == {"origin": 1}


@pytest.mark.parametrize("origin", [None, "origin"])
def test_an_item_from_outside_is_fetched_once_even_if_its_holder_has_died(fleet, origin):
    failed, asked = pass_on(fleet, lambda source, _: source == "origin" and NodeError("x"), origin, ["origin"], True)
    assert failed == {} and asked[None] == 1


def test_an_answer_that_cannot_be_parsed_is_that_nodes_error(fleet):
    results, errors = fleet.each(["r0", "r1"], lambda node: int("7" if node.name == "r0" else "garbage"))
    assert results == {"r0": 7} and "ValueError" in errors["r1"].evidence and "garbage" in errors["r1"].evidence


def test_the_controllers_own_error_is_raised_once_the_others_have_finished(fleet):
    finished = []

    def work(node):
        if node.name == "r0":
            raise UsageError("a file is missing here")
        gevent.sleep(0.01)
        finished.append(node.name)

    with pytest.raises(UsageError):
        fleet.each(["r0", "r1"], work)
    assert finished == ["r1"]
