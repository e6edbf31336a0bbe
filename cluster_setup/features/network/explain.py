"""Find what on a node blocks or slows packets: its firewall, its routes, an ARP entry or a traffic shaper."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Script
from cluster_setup.core.shell import Shell, keep_going, sh, words
from cluster_setup.features.hosts.names import node_addresses
from cluster_setup.features.network.resources import trust_commands

_FRONT_END_RULES = re.compile(r"^(-A ufw|-P ).*|^table \w+ firewalld \{(?s:.*?)^\}", re.MULTILINE)
_LISTINGS = (
    sh("ufw status verbose"),
    sh("firewall-cmd --state && firewall-cmd --zone=trusted --list-sources"),
    sh("iptables -S"),
    sh("nft list ruleset"),
    sh("ip -4 route show table all"),
    sh("tc qdisc show"),
    sh("ip -4 neighbour show nud permanent"),
)


@dataclass(frozen=True)
class Obstacle:
    """A setting on a node that blocks or slows traffic, with the commands that remove it."""

    what: str
    evidence: str
    commands: tuple[Shell, ...]
    only_blocks: bool = False
    """Whether it stops all of a connection or none, and so cannot be why one is slow."""


def obstacles(run: CheckRun, peers: dict[str, list[str]], slow: bool) -> dict[str, Obstacle]:
    """Return, by node, the likeliest reason on it why its traffic with its `peers` fails, or is `slow`."""

    def scripts(node: str) -> list[Script]:
        addresses = [run.facts[peer].address for peer in peers[node][:8]]
        routes = sh('for peer in {peers}; do ip -4 route get "$peer" 2>&1 | sed -n 1p; done', peers=addresses)
        return [Script(keep_going(text), 10) for text in (routes, *_LISTINGS)]

    cluster = list(node_addresses(run.survey).values())
    found = {}
    for node, outcomes in run.ask_many(scripts, peers).items():
        routes, ufw, firewalld, iptables, nft, table, qdiscs, neighbours = (outcome.stdout for outcome in outcomes)
        interface, addresses = run.facts[node].interface, [run.facts[peer].address for peer in peers[node]]
        route = wrong_route(routes, table, interface, run.facts[node].address, addresses)
        # The rules of a front end that trusts the cluster are full of drops that do not touch it.
        managed = "Status: active" in ufw or firewalld.startswith("running")
        iptables, nft = (_FRONT_END_RULES.sub("", rules) if managed else rules for rules in (iptables, nft))
        # Jobs also talk to their own node, over loopback.
        firewall = front_end(ufw, firewalld, cluster) or filter_rules(iptables, nft, [*cluster, "127.0.0.1"])
        if slow and firewall and firewall.only_blocks:
            firewall = None
        if obstacle := route or firewall or fixed_neighbour(neighbours, addresses) or shaper(qdiscs, interface):
            found[node] = obstacle
    return found


def wrong_route(routes: str, table: str, interface: str | None, source: str, peers: Sequence[str]) -> Obstacle | None:
    """Find a route that misdirects traffic to a peer. `routes` has a line of `ip route get` for each peer."""
    for peer, route in zip(peers, routes.splitlines(), strict=False):
        for entry in table.splitlines():
            if re.match(rf"(blackhole |unreachable |prohibit )?{re.escape(peer)} ", entry + " "):
                command = words(
                    "ip", "route", "del", [word for word in entry.split() if word not in ("linkdown", "dead")]
                )
                return Obstacle(f"the node has a special route to {peer}", entry.strip(), (command,))
        if interface and f" dev {interface} " not in route + " ":
            commands = tuple(words("ip", "route", "replace", ip, "dev", interface, "src", source) for ip in peers)
            return Obstacle(f"the node's route to {peer} does not use {interface}", route.strip(), commands)
    return None


def fixed_neighbour(neighbours: str, peers: Sequence[str]) -> Obstacle | None:
    """Find a permanent ARP entry for one of the peers."""
    for entry, peer, interface in re.findall(r"(?m)^((\S+) dev (\S+) .*)", neighbours):
        if peer in peers:
            command = words("ip", "neighbour", "del", peer, "dev", interface)
            return Obstacle(f"the node has a fixed ARP entry for {peer}", entry.strip(), (command,))
    return None


def front_end(ufw: str, firewalld: str, cluster: Sequence[str]) -> Obstacle | None:
    """Find an active ufw or firewalld that does not trust all of the cluster's addresses."""
    if "Status: active" in ufw and (
        missing := [address for address in cluster if not re.search(rf"Anywhere +ALLOW IN +{address}\b", ufw)]
    ):
        commands = trust_commands("ufw", missing)
        return Obstacle(
            "ufw does not trust the cluster", f"no rule allows {', '.join(missing[:4])}", commands, only_blocks=True
        )
    if firewalld.startswith("running") and not set(cluster) <= set(firewalld.replace("/32", "").split()):
        return Obstacle(
            "firewalld does not trust the cluster", "", trust_commands("firewalld", cluster), only_blocks=True
        )
    return None


def filter_rules(iptables: str, nft: str, cluster: Sequence[str]) -> Obstacle | None:
    """Find iptables or nftables rules that drop or reject. The fix keeps them, and accepts the cluster first."""
    rules, commands = [], []
    if stops := re.findall(r"(?m)^-[AP] (?!FORWARD|DOCKER).*\b(?:DROP|REJECT)\b.*", iptables):
        rules += stops
        commands += [
            words("iptables", "-I", chain, end, ",".join(cluster), "-j", "ACCEPT")
            for chain, end in (("INPUT", "-s"), ("OUTPUT", "-d"))
        ]
    for family, table, chains in re.findall(r"(?ms)^table (\w+) (\S+) \{(.*?)^\}", nft):
        if family == "ip6" or (iptables and (family, table) == ("ip", "filter")):
            continue
        stops = re.findall(r"(?m)^\s*((?!.*hook forward).*\b(?:drop|reject)\b.*)", chains)
        hooks = re.findall(r"chain (\S+) \{\s*type filter hook (input|output|prerouting|postrouting|ingress)", chains)
        if stops and hooks:
            rules += [f"table {family} {table}: {rule}" for rule in stops]
            for chain, hook in hooks:
                match = "daddr" if hook in ("output", "postrouting") else "saddr"
                rule = f"insert rule {family} {table} {chain} ip {match} {{ {', '.join(cluster)} }} accept"
                commands.append(words("nft", rule))
                if family == "inet":  # As a step starts, hwloc looks for displays on localhost, over IPv6 first.
                    commands.append(words("nft", "insert", "rule", "inet", table, chain, "ip6", match, "::1", "accept"))
    if not rules:
        return None
    only_blocks = not any(re.search(r"limit|statistic|numgen|length", rule) for rule in rules)
    return Obstacle("the node's firewall drops or rejects packets", "\n".join(rules[:6]), tuple(commands), only_blocks)


def shaper(qdiscs: str, interface: str | None) -> Obstacle | None:
    """Find a queueing discipline that shapes the interface's traffic."""
    for line in qdiscs.splitlines():
        match = re.match(r"qdisc (tbf|netem|htb|hfsc|cake|ingress) \S+ dev (\S+) ", line)
        if match and match[2] == interface:
            command = words("tc", "qdisc", "del", "dev", match[2], "ingress" if match[1] == "ingress" else "root")
            return Obstacle(f"traffic on {interface} is shaped", line.strip(), (command,))
    return None
