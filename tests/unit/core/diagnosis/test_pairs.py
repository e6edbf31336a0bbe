"""Who is blamed when pairs fail, or nodes disagree."""

from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster_setup.core.diagnosis.pairs import Pair, culprits, outliers, rounds
from cluster_setup.core.results import Link
from cluster_setup.features.clock.checks import Offset, reference
from cluster_setup.features.network.check_speed import slowness
from cluster_setup.features.slurm.versions import incompatible


def names(size):
    return [f"n{number}" for number in range(1, size + 1)]


def tried(size, all_pairs=False):
    return [pair for pairs in rounds(names(size), all_pairs) for pair in pairs]


def blamed(failed, pairs, suspects=()):
    return [nodes for nodes, _ in culprits(set(failed), pairs, suspects)]


@given(st.integers(1, 40), st.booleans())
def test_in_a_round_every_node_sends_once_and_receives_once(size, all_pairs):
    for pairs in rounds(names(size), all_pairs):
        assert sorted(pair.source for pair in pairs) == sorted(pair.target for pair in pairs) == sorted(names(size))
    if all_pairs or size <= 8:
        assert Counter(tried(size, all_pairs)) == Counter(permutations(names(size), 2))
    else:
        assert len(set(tried(size))) == len(tried(size)) <= 4 * size


@given(st.integers(3, 40), st.integers(0, 39), st.sampled_from([(0,), (1,), (0, 1)]))
def test_one_bad_node_is_found_whichever_way_it_fails(size, index, ends):
    bad = names(size)[index % size]
    assert blamed([pair for pair in tried(size) if any(pair[end] == bad for end in ends)], tried(size)) == [(bad,)]


def test_two_bad_nodes_and_a_bad_link_are_told_apart():
    failed = [pair for pair in tried(8) if pair.target == "n2" or pair.source == "n5" or set(pair) == {"n7", "n8"}]
    assert sorted(blamed(failed, tried(8))) == [("n2",), ("n5",), ("n7", "n8")]


def test_of_two_nodes_a_suspect_is_blamed_and_otherwise_both():
    assert blamed(tried(2), tried(2)) == [("n1", "n2")]
    assert blamed(tried(2), tried(2), suspects=["n2"]) == [("n2",)]
    assert blamed([Pair("n1", "n2")], tried(2), suspects=["n1"]) == [("n1",)]


@pytest.mark.parametrize(("values", "answer"), [("abb", ("n2", ["n1"])), ("ab", ("n1", ["n2"])), ("aa", ("n1", []))])
def test_the_minority_is_odd(values, answer):
    assert outliers(dict(zip(names(3), values, strict=False))) == answer


@pytest.mark.parametrize(("offsets", "good"), [([600, 0], "n2"), ([0, 600, 601], "n2"), ([0, 600], "n1")])
def test_the_majority_has_the_right_time_and_the_controller_breaks_a_tie(offsets, good):
    assert reference({node: Offset(each, each + 0.1) for node, each in zip(names(3), offsets, strict=False)}) == good


@pytest.mark.parametrize(
    ("latency", "bandwidth", "verdict"),
    [(50, 900, "usual"), (400, 1000, "usual"), (50, 110, "slow"), (5000, 1000, "slow"), (50, 12, "crippling")],
)
def test_slowness_when_one_of_three_nodes_spoils_most_links(latency, bandwidth, verdict):
    links = [Link(*pair, *((latency, bandwidth) if "n3" in pair else (50, 1000))) for pair in tried(3)]
    worst = max(slowness(link, links) for link in links)
    assert ("usual" if worst < 4 else "slow" if worst < 20 else "crippling") == verdict


@pytest.mark.parametrize(
    ("head", "worker", "works"),
    [
        ("22.05.8", "22.05.2", True),
        ("23.11.4", "22.05.8", True),
        ("23.11.4", "21.08.5", False),
        ("22.05.8", "24.11.5", False),
        ("24.11.5", "23.02.7", True),
        ("24.11.5", "22.05.8", False),
        ("24.05.1", "22.05.8", False),
        ("25.11.0", "24.05.1", True),
        ("25.11.0", "23.11.1", False),
        ("", "24.11.5", True),
    ],
)
def test_slurms_version_window(head, worker, works):
    assert [finding.nodes for finding in incompatible({"n1": head, "n2": worker}, "n1")] == ([] if works else [("n2",)])
