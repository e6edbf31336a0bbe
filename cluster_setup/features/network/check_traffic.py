"""Check that ports are open both ways, and that packets of full size get through."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cluster_setup.core.diagnosis.check import Check, Observations, Skipped, Symptom
from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.diagnosis.pairs import Pair, common_nodes, culprits, outliers, summary
from cluster_setup.core.remote import Script
from cluster_setup.core.results import Command
from cluster_setup.core.shell import Shell, Value, sh, words
from cluster_setup.features.network.explain import obstacles
from cluster_setup.features.network.hooks import SERVERS, SERVICE_PORTS
from cluster_setup.features.network.listeners import TORCHRUN_PORT, Listener, agent, listeners, release_ports

_PERSIST_ADVICE = "Run the following. If the faulty setting is applied at boot, correct it there too."


def _ask_pairs(
    run: CheckRun, ports: Mapping[Pair, Sequence[int]], mode: Mapping[str, Sequence[Value]]
) -> dict[Pair, dict[int, str]]:
    """Have the agent on each source try its targets' ports, and return its result for each pair and port."""
    targets: dict[str, dict[str, tuple[Pair, int]]] = defaultdict(dict)
    for pair, numbers in ports.items():
        targets[pair.source] |= {f"{run.facts[pair.target].address}:{port}": (pair, port) for port in numbers}
    answers: dict[Pair, dict[int, str]] = defaultdict(dict)
    outcomes = run.ask(lambda node: Script(agent(*mode[node], *targets[node]), 30 + len(targets[node]) // 10), targets)
    for node, outcome in outcomes.items():
        with run.reading(node):
            for target, _, result in (line.partition(" ") for line in outcome.stdout.splitlines()):
                pair, port = targets[node][target]
                answers[pair][port] = result
    return answers


def blame(
    run: CheckRun, id: str, what: str, failed: Mapping[Pair, str], tried: Sequence[Pair], slow: bool = False
) -> Iterator[Symptom]:
    """Blame failed pairs on as few nodes as possible, and yield a symptom for each with any obstacle found there.

    `what` is the cause, with `{}` in place of the direction, such as "to the node".
    """
    peers = defaultdict(list)
    for source, target in failed:
        peers[source].append(target)
        peers[target].append(source)
    found = obstacles(run, {node: list(dict.fromkeys(others)) for node, others in peers.items()}, slow)
    for nodes, pairs in culprits(failed, tried, found if len(found) < len(peers) or len(failed) == len(tried) else ()):
        inward, outward = (all(pair[end] in nodes for pair in pairs) for end in (1, 0))
        way = "to" if inward else "from" if outward else "to and from"
        way = "between the nodes" if len(nodes) > 1 else f"{way} the node"
        advice = "No rule on the node explains this. Look at its cable, its switch port and any external firewall."
        symptom = Symptom(id, nodes, what.format(way), summary(failed, pairs), advice, involves=common_nodes(pairs))
        if guilty := [node for node in nodes if node in found]:
            obstacle = found[guilty[0]]
            symptom = replace(
                symptom,
                cause=f"{symptom.cause}: {obstacle.what}",
                evidence=f"{symptom.evidence}\n{obstacle.evidence}".strip(),
                advice=_PERSIST_ADVICE,
                commands=tuple(Command((node,), command) for node in guilty for command in found[node].commands),
                is_cause=True,
            )
        yield symptom


def _port_pairs(run: CheckRun, found: Mapping[str, Listener]) -> dict[Pair, list[int]]:
    """Return the pairs to try, each with the target's ports.

    A daemon's port is tried only if it listens. So a failure means a filter, and a dead daemon is not seen here.
    """
    pairs = [pair for one_round in run.rounds(list(found)) for pair in one_round]
    hubs = {run.head, *SERVERS.gather(run)} & found.keys()
    pairs += [pair for hub in hubs for node in found if node != hub for pair in (Pair(node, hub), Pair(hub, node))]
    daemons = dict(SERVICE_PORTS.gather(run)).keys()
    return {pair: [*found[pair.target].tcp, *sorted(found[pair.target].others & daemons)] for pair in pairs}


def _ports(run: CheckRun) -> Observations:
    found, skipped = listeners(run)
    yield skipped
    for node, listener in found.items():
        if not listener.loopback_up:
            cause = "the node's loopback interface is down, so the node cannot connect to itself"
            yield Symptom("loopback-down", (node,), cause, commands=(sh("ip link set lo up"),), is_cause=True)
        if len(listener.ephemeral) < 1000:
            cause = f"the node has only {len(listener.ephemeral) + 1} local ports to connect from (ip_local_port_range)"
            command = sh("echo 32768 60999 >/proc/sys/net/ipv4/ip_local_port_range")
            yield Symptom("few-ports", (node,), cause, advice=_PERSIST_ADVICE, commands=(command,), is_cause=True)
    wanted = _port_pairs(run, found)
    answers = _ask_pairs(run, wanted, dict.fromkeys(found, ("connect",)))
    yield Skipped(
        {pair.source for pair in wanted if len(answers.get(pair, ())) < len(wanted[pair])}, "not all ports were tried"
    )
    release_ports(run)
    closed = {
        pair: {port: result for port, result in sorted(ports.items()) if result != "ok"}
        for pair, ports in answers.items()
    }
    closed = {pair: ports for pair, ports in closed.items() if ports}
    # Not every node has every daemon, so a pair can clear a node only if it tried a port that failed elsewhere.
    services = dict(SERVICE_PORTS.gather(run)) | {TORCHRUN_PORT: "torchrun"}
    by_service: dict[int | None, dict[Pair, str]] = defaultdict(dict)
    for pair, ports in closed.items():
        service = min(ports) if ports.keys() <= services.keys() else None
        by_service[service][pair] = "; ".join(
            f"port {port} is listening, but: {result}" for port, result in list(ports.items())[:2]
        )
    for service, failed in by_service.items():
        shut = {port for pair in failed for port in closed[pair]}
        tried = [pair for pair in answers if service is None or shut & answers[pair].keys()]
        kind = f"connections to port {service} ({services[service]})" if service else "connections"
        yield from blame(run, "blocked-port", f"{kind} are blocked on the way {{}}", failed, tried)


def _packets(run: CheckRun) -> Observations:
    found, skipped = listeners(run)
    yield skipped
    if not found:
        return
    # In a tie, the standard MTU of 1500 wins.
    good, different = outliers(
        {node: found[node].mtu for node in sorted(found, key=lambda node: found[node].mtu != 1500)}
    )
    ports = {pair: [found[pair.target].udp] for pairs in run.rounds(list(found)) for pair in pairs}
    answers = _ask_pairs(run, ports, {node: ("packets", min(listener.mtu, 65535)) for node, listener in found.items()})
    sizes: dict[Pair, int] = {}
    for pair, results in answers.items():
        with run.reading(pair.source):
            if size := max(map(int, results.values())):
                sizes[pair] = size
    yield Skipped(found.keys() - {node for pair in sizes for node in pair} if ports else (), "UDP does not get through")
    failed = {
        pair: f"packets of {found[pair.source].mtu} bytes vanish; {size} get through"
        for pair, size in sizes.items()
        if size < min(found[pair.source].mtu, 65535)
    }
    for node in different:
        if pairs := [pair for pair in failed if node in pair]:
            interface, mtu = run.facts[node].interface, found[good].mtu
            cause = f"the MTU of {interface} is {found[node].mtu}, where other nodes have {mtu}"
            evidence, command = summary(failed, pairs, 2), _set_mtu(run, node, mtu)
            yield Symptom("mtu-mismatch", (node,), cause, evidence, _PERSIST_ADVICE, (command,), is_cause=True)
    failed = {pair: error for pair, error in failed.items() if not set(pair) & set(different)}
    for symptom in blame(run, "mtu-mismatch", "full-size packets are lost on the way {}", failed, list(sizes)):
        if not symptom.is_cause:
            mtu = min(sizes[pair] for pair in failed)
            advice = f"The path's MTU is too small. Raise it on the switch port, or else lower all nodes to {mtu}."
            commands = tuple(Command((node,), _set_mtu(run, node, mtu)) for node in found)
            symptom = replace(symptom, advice=advice, commands=commands, is_cause=True)
        yield symptom


def _set_mtu(run: CheckRun, node: str, mtu: int) -> Shell:
    return words("ip", "link", "set", str(run.facts[node].interface), "mtu", mtu)


NETWORK_ITEMS = r"^(firewall|route|link|listener) |sysctl net\."
"""The items of a node's snapshot that the network's checks depend on, for the search for a cause."""
PORTS = Check("ports", _ports, stages=("firewall",), order=30, blocks_training=True, concerns=NETWORK_ITEMS)
PACKETS = Check("packets", _packets, needs=("ports",), order=40, blocks_training=True, concerns=NETWORK_ITEMS)
