"""From one node's answers to its facts. Whatever another node's files will repeat is matched strictly."""

import re
from collections.abc import Mapping
from dataclasses import replace
from ipaddress import IPv4Interface

from cluster_setup.core import distros
from cluster_setup.core.inventory import Cluster, Node
from cluster_setup.core.inventory.values import is_address
from cluster_setup.core.remote import NodeError, Outcome
from cluster_setup.core.resources.resource import fields
from cluster_setup.core.shell.sections import sections
from cluster_setup.core.survey.answers import parsing
from cluster_setup.core.survey.facts import Facts, Passwd
from cluster_setup.core.survey.questions import Answers, named


@parsing("the survey")
def parse(cluster: Cluster, node: Node, outcomes: Mapping[str, Outcome]) -> Facts:
    """Read the outcome of each of `questions`."""
    raw = sections(outcomes["system"].stdout)
    if not (outcomes["system"].ok and "ended" in raw):
        fix = "Look on the node for a hung mount, an unreachable user directory or a very high load."
        raise NodeError("does not answer simple questions", outcomes["system"].complaint, fix, id="survey-failed")
    said = {name: " ".join(text.split()) for name, text in raw.items()}
    release = {name: value.strip("\"'") for name, value in fields(raw["os-release"]).items()}
    facts = _common_facts(node, release, said, outcomes)
    answers = Answers(cluster, node, facts, said, outcomes)
    parts = [feature.questions.read(answers) for feature in cluster.features if feature.questions]
    return replace(facts, parts={type(part): part for part in parts})


def _common_facts(
    node: Node, release: Mapping[str, str], said: Mapping[str, str], outcomes: Mapping[str, Outcome]
) -> Facts:
    distro = _distro(release, said)
    reached_at, port = said["connection"].split()[2:] or ("", "22")
    networks = [word.rpartition("=") for word in said["networks"].split()]
    listed = said["addresses"].split() or [cidr.split("/")[0] for name, _, cidr in networks if name != "lo"]
    addresses = list(filter(is_address, listed))
    address = _address(node, reached_at, addresses)
    interface, network = next(((name, cidr) for name, _, cidr in networks if cidr.split("/")[0] == address), ("", ""))
    accounts = re.findall(r"(?m)^([^:]+):[^:]*:(\d+):(\d+):[^:]*:([^:]*):", outcomes["accounts"].stdout)
    return Facts(
        distro=distro,
        release=release.get("VERSION_ID", ""),
        platform=f"{said['architecture']} {said['libc']}",
        architecture=said["architecture"],
        glibc=tuple(map(int, re.findall(r"\d+", said["libc"]))),
        container=bool(said["container"]),
        seconds=float(said["ended"].split()[0]) - float(said["began"].split()[0]),
        cores=len(set(re.findall(r"\S*,\d+", said["cores"]))),
        kernel=said["kernel"],
        boot=said["boot"],
        selinux=bool(said["selinux"]),
        hostname=said["hostname"],
        address=address,
        addresses=tuple(addresses),
        interface=interface or None,
        interfaces={cidr.split("/")[0]: name for name, _, cidr in networks},
        subnet=str(IPv4Interface(network).network) if network else None,
        login=said["sudo-user"] or "root",
        ssh_port=int(port),
        accounts={name: Passwd(int(uid), int(gid), home) for name, uid, gid, home in accounts},
        cached=frozenset(said["cached"].split()),
        provisioned=bool(said["provisioned"]),
        files={name: outcome.stdout for name, outcome in named("file", outcomes).items()},
    )


def _distro(release: Mapping[str, str], said: Mapping[str, str]) -> distros.Distro:
    distro = distros.identify(release, said["managers"].split(), said["architecture"])
    supported = ", ".join(f"{distro.title} {distro.oldest}" for distro in distros.DISTROS)
    if distro is None:
        cause = f"{release.get('PRETTY_NAME', 'its operating system')} is not supported"
        raise NodeError(cause, fix=f"Install one of these, or a later release: {supported}.", id="os-unsupported")
    if not said["systemd"]:
        raise NodeError("does not run systemd", fix="Boot the node with systemd as its init.", id="os-unsupported")
    return distro


def _address(node: Node, reached_at: str, addresses: list[str]) -> str:
    """The setting; else where we reached it; else, as through a tunnel or over IPv6, its only address."""
    evidence = f"its addresses: {', '.join(addresses) or 'none'}"
    fix = "Set this host's `address` to its IPv4 address on the cluster network."
    if wanted := node.settings.address:
        if wanted not in addresses:
            raise NodeError(f"its address {wanted} is on none of its interfaces", evidence, fix, id="address-wrong")
        return wanted
    if reached_at in addresses:
        return reached_at
    if len(addresses) != 1:
        raise NodeError("its address on the cluster network is not known", evidence, fix, id="address-wrong")
    return addresses[0]
