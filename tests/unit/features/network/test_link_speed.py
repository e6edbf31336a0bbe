"""Links that are measured together can slow each other, so a suspect is measured again alone."""

from types import SimpleNamespace

import pytest

from cluster_setup.core.diagnosis.check import Skipped
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.results import Link
from cluster_setup.features.network import check_speed, check_traffic
from tests.support.surveys import survey

NODES = [f"n{number}" for number in range(1, 101)]


@pytest.mark.parametrize("slow", [(), ("n7",)])
def test_only_a_link_that_is_slow_by_itself_is_reported(monkeypatch, slow):
    def measure(run, pairs, seconds):
        crowded = pairs[::2] if len(pairs) > 1 else ()
        return {pair: Link(*pair, 50, 20 if pair.source in slow else 10 if pair in crowded else 1000) for pair in pairs}

    monkeypatch.setattr(check_speed, "_measure", measure)
    monkeypatch.setattr(check_speed, "listeners", lambda run: (dict.fromkeys(NODES), Skipped((), "")))
    monkeypatch.setattr(check_speed, "BUSY_NODES", SimpleNamespace(gather=lambda run: ()))
    monkeypatch.setattr(check_traffic, "obstacles", lambda *_: {})
    fleet = SimpleNamespace(each=lambda *_: ({}, {}), timeout_scale=1)
    found = check_speed.CHECK.run(CheckRun(survey(NODES), fleet, NODES))
    assert tuple(node for each in found for node in each.nodes) == slow
