"""The nodes' host names and addresses, as the whole cluster is to know them."""

import re
from collections import Counter

from cluster_setup.core.inventory import Node
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.core.survey.survey import short_name
from cluster_setup.features.hosts.settings import HostsSettings
from cluster_setup.features.hosts.survey import HOSTS, HostsFacts

_GENERIC_HOSTNAME = re.compile(r"localhost|debian\d*|ubuntu\d*(-server)?|bookworm|trixie|vagrant|linux|", re.IGNORECASE)


def hosts_lines(survey: Survey) -> tuple[str, ...]:
    """Return our lines of /etc/hosts."""

    def entry(node: Node, facts: Facts) -> list[str]:
        return [" ".join([facts.address, *names_of(survey, node)])]

    return survey.roster(HOSTS, r"^\S+ (\S+ )?{}( .*)?$", entry) or ()


def node_addresses(survey: Survey) -> dict[str, str]:
    """Return each node's address by its name. A node that does not answer keeps the one in the head's /etc/hosts."""
    return survey.once(_addresses)


def hostnames(survey: Survey) -> dict[str, str]:
    """Return what each node that answered should call itself."""
    return survey.once(_hostnames)


def names_of(survey: Survey, node: Node) -> list[str]:
    """Return every name by which a node that answered may be looked up. The first is what `hostname -f` will print."""
    facts, hostname = survey.facts[node.name], hostnames(survey)[node.name]
    fqdn = facts[HostsFacts].fqdn
    first = [fqdn] if fqdn and hostname == facts.hostname else []
    return list(dict.fromkeys([*first, node.label, short_name(node.label), hostname, short_name(hostname)]))


def _addresses(survey: Survey) -> dict[str, str]:
    by_label = {name: line.split()[0] for line in hosts_lines(survey) for name in line.split()[1:]}
    return {node.name: by_label[node.label] for node in survey.cluster.nodes if node.label in by_label}


def _hostnames(survey: Survey) -> dict[str, str]:
    uses = Counter(short_name(facts.hostname).lower() for facts in survey.facts.values())
    labels = {short_name(node.label).lower() for node in survey.cluster.nodes}

    def choose(node: Node, hostname: str) -> str:
        name = short_name(hostname).lower()
        if survey.settings[HostsSettings].rename_hosts or not re.fullmatch(r"(?a)\w[\w.-]*", hostname):
            return node.label
        if name == short_name(node.label).lower():
            return hostname
        return node.label if _GENERIC_HOSTNAME.fullmatch(name) or uses[name] > 1 or name in labels else hostname

    return {node.name: choose(node, facts.hostname) for node, facts in survey.present}
