"""Check that no node or link is much slower than the rest. A job runs at the speed of its slowest."""

from collections.abc import Sequence
from dataclasses import replace

from cluster_setup.core.diagnosis.check import Check, Observations, Phase, Skipped
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.hooks import BUSY_NODES
from cluster_setup.core.diagnosis.pairs import Pair
from cluster_setup.core.remote import Script
from cluster_setup.core.results import Link
from cluster_setup.core.shell import words
from cluster_setup.features.network.check_traffic import NETWORK_ITEMS, PACKETS, PORTS, blame
from cluster_setup.features.network.listeners import agent, listeners

_WARNING_FACTOR, _ERROR_FACTOR = 4, 20
"""How many times slower than the usual link a link must be for a warning, and for an error."""
_MIN_MB_S = 2
"""Below this, a link is slow even if it has none to be compared with."""
_FIRST_SECONDS, _CONFIRMING_SECONDS = 0.05, 0.5
"""How long data flows. A moment without the processor can spoil the first test, so it only finds suspects."""
_MOST_CONFIRMED = 32
"""When so many suspects have proved to be slow, the rest are taken to be."""


def _measure(run: CheckRun, pairs: Sequence[Pair], seconds: float) -> dict[Pair, Link]:
    """Measure the pairs' latency and bandwidth, all at the same time. The target asks, and the source sends."""
    found, sources = listeners(run)[0], {pair.target: pair.source for pair in pairs}

    def script(node: str) -> Script:
        source = f"{run.facts[sources[node]].address}:{found[sources[node]].tcp[0]}"
        return Script(agent("measure", source, str(seconds)), 12)

    links = {}
    for node, outcome in run.ask(script, sources).items():
        if outcome.ok:
            with run.reading(node):
                us, mb_s = map(float, outcome.stdout.split())
                links[Pair(sources[node], node)] = Link(sources[node], node, us, mb_s)
    return links


def slowness(link: Link, links: Sequence[Link], timeout_scale: int = 1) -> float:
    """Return how many times worse than usual a link is.

    With three nodes one can spoil most links, so "usual" is the better quartile and not the median.
    """
    quartile = len(links) // 4
    bandwidth = sorted((other.bandwidth_mb_s for other in links), reverse=True)[quartile]
    latency = sorted(other.latency_us for other in links)[quartile]
    floor = _MIN_MB_S * _ERROR_FACTOR if link.bandwidth_mb_s < _MIN_MB_S / timeout_scale else 0
    # Differences of under a millisecond come and go with the nodes' load.
    return max(
        max(bandwidth, floor) / max(link.bandwidth_mb_s, 0.001), link.latency_us / max(latency, 500 * timeout_scale)
    )


def _speed(run: CheckRun) -> Observations:
    found, skipped = listeners(run)
    busy = list(BUSY_NODES.gather(run))
    unfit = run.faulty(PORTS.name, PACKETS.name).union(busy)
    nodes = [node for node in found if node not in unfit]
    yield from (skipped, Skipped(busy, "a job runs on the node"))
    links: dict[Pair, Link] = {}
    for pairs in run.costly_rounds(nodes, least=2):
        links |= _measure(run, pairs, _FIRST_SECONDS)
        # A link that carries a connection but no data is the slowest of all, unless our listener has ended.
        failed = {pair.source: pair for pair in pairs if pair not in links and not run.lost.keys() & set(pair)}
        alive = run.ask(lambda node: Script(words("kill", "-0", found[node].pid), 5), failed)
        links |= {failed[node]: Link(*failed[node], 3e6, 0) for node in alive if alive[node].ok}
    yield Skipped(
        set(found) - set(busy) - {node for pair in links for node in pair}, "none of the node's links could be measured"
    )

    if not (usual := list(links.values())):
        return

    def factor(pair: Pair) -> float:
        return slowness(links[pair], usual, run.fleet.timeout_scale)

    # A link is slow only if it still is with the network to itself.
    confirmed = 0
    for pair in sorted(links, key=factor, reverse=True):
        for seconds in (_FIRST_SECONDS, _CONFIRMING_SECONDS) if confirmed < _MOST_CONFIRMED else ():
            if factor(pair) >= _WARNING_FACTOR and (again := _measure(run, [pair], seconds).get(pair)):
                links[pair] = _best_of(links[pair], again)
        confirmed += factor(pair) >= _WARNING_FACTOR
    run.links += links.values()

    best = max(usual, key=lambda link: link.bandwidth_mb_s)
    slow = {pair: _figures(link) for pair, link in links.items() if factor(pair) >= _WARNING_FACTOR}
    for symptom in blame(run, "slow-link", "traffic {} is slow", slow, list(links), slow=True):
        worst = max(factor(pair) for pair in slow if set(pair) & set(symptom.nodes))
        evidence = f"{symptom.evidence}\nthe best link: {_figures(best)}"
        yield replace(symptom, evidence=evidence, severity="error" if worst >= _ERROR_FACTOR else "warning")


def _best_of(first: Link, second: Link) -> Link:
    latency, bandwidth = min(first.latency_us, second.latency_us), max(first.bandwidth_mb_s, second.bandwidth_mb_s)
    return Link(first.source, first.target, latency, bandwidth)


def _figures(link: Link) -> str:
    return f"{link.bandwidth_mb_s:.1f} MB/s, round trip {link.latency_us:.0f} µs"


CHECK = Check("speed", _speed, needs=("ports", "packets"), phase=Phase.LINKS, concerns=NETWORK_ITEMS)
