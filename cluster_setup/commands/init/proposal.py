"""The inventory that suits the machines as they are."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from itertools import count
from typing import Any

from cluster_setup.commands.init.draft import Entry
from cluster_setup.commands.init.existing import ExistingSetup
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.inventory import Node
from cluster_setup.core.inventory.values import is_address
from cluster_setup.core.names import fold
from cluster_setup.core.survey import Facts, Survey
from cluster_setup.core.survey.survey import short_name
from cluster_setup.features.accelerators.accelerator import Stack
from cluster_setup.features.hosts.names import hostnames
from cluster_setup.features.slurm.survey import SlurmFacts


@dataclass(frozen=True)
class Proposal:
    """Chooses the hosts' entries and the settings of a new inventory."""

    survey: Survey
    setups: Mapping[str, ExistingSetup]
    network: IPv4Network | None

    def hosts(self, logins: Mapping[str, Mapping[str, Any]]) -> list[Entry]:
        """Return an entry for each host. One given by address gets its host name, unless generic or a duplicate."""
        survey = self.survey
        names = {node.name: short_name(hostnames(survey)[node.name]) for node, _ in survey.present}
        taken = {name.lower() for name in (*names.values(), *map(short_name, names))}
        spare = (name for number in count(1) if (name := f"node{number}") not in taken)
        entries = []
        for node, facts in survey.present:
            values: dict[str, Any] = {"name": node.name}
            if is_address(node.name):
                hostname = names[node.name]
                usable = hostname != node.label and re.fullmatch(r"(?i)[a-z]([a-z0-9-]*[a-z0-9])?", hostname)
                values = {"name": hostname if usable else next(spare), "ssh_hostname": node.name}
            entries.append(Entry(_description(facts), values | dict(logins[node.name]) | self._hardware(node, facts)))
        return entries

    def settings(self) -> Iterator[Entry]:
        yield self._users()
        yield self._share()
        yield from self._conda()
        if foreign := [node.name for node, facts in self.survey.present if facts[SlurmFacts].conf == "foreign"]:
            comment = f"Slurm is set up on {fold(foreign)}, and is left alone. To have ours in its place, take this out"
            yield Entry(f"{comment} and provision with --take-over slurm.", {"slurm": False})

    def _hardware(self, node: Node, facts: Facts) -> dict[str, Any]:
        values: dict[str, Any] = {}
        if self.network:
            within = [address for address in facts.addresses if IPv4Address(address) in self.network]
            if not within:
                raise ClusterSetupError(f"{node.name} has no address in {self.network}: {', '.join(facts.addresses)}")
            values["address"] = within[0]
        if (stack := facts[Stack]).devices:
            values |= {"accelerator": stack.accelerator.name, "accelerator_count": len(stack.devices)}
        return values

    def _users(self) -> Entry:
        """Return the entry `users`. It lists only accounts that have the same name and UID on every node."""
        uids, names = defaultdict(set), defaultdict(set)
        for name, uid in (person for each in self.setups.values() for person in each.people.items()):
            uids[name].add(int(uid))
            names[int(uid)].add(name)
        logins = {facts.login for facts in self.survey.facts.values()}
        excluded = {*logins, *self.survey.cluster.service_accounts, "HwHiAiUser"}
        people = {name: min(found) for name, found in uids.items() if name not in excluded}
        everywhere = {name for name in people if all(name in each.people for each in self.setups.values())}
        listed = {
            name: {"uid": uid}
            for name, uid in people.items()
            if name in everywhere and len(uids[name]) == len(names[uid]) == 1
        }
        comment = "Job users, who can log in from node to node. Jobs run as the first."
        if left_out := [name for name in people if name not in listed]:
            comment += f" Not on all nodes, or not with the same UID, and so left out: {', '.join(left_out)}."
        if not listed:
            name = next(name for number in count() if (name := f"trainer{number or ''}") not in uids)
            listed = {name: {"uid": next(uid for uid in count(2000) if uid not in names)}}
            comment += " This one is new."
        return Entry(comment, {"users": listed})

    def _share(self) -> Entry:
        mounted = (path for each in self.setups.values() for path in each.mounts)
        for path in sorted(set(mounted), key=lambda path: (path.startswith("/home"), path)):
            if all(path in each.mounts or path in each.exports for each in self.setups.values()):
                comment = "The nodes share this directory already, so it is only tested."
                return Entry(comment, {"shared_dir": path, "nfs_server": None})
        if self.survey.head.container:
            comment = "Containers cannot serve NFS. Mount one directory into all of them at this path."
            return Entry(comment, {"shared_dir": "/srv/share", "nfs_server": None})
        return Entry("The head will export this directory, and the others mount it.", {"shared_dir": "/srv/share"})

    def _conda(self) -> Iterator[Entry]:
        if prefix := next(iter(self.setups[self.survey.cluster.head.name].condas), None):
            yield Entry("The head's conda is kept. Nodes that have none there get one.", {"conda_prefix": prefix})
        has_devices = any(facts[Stack].devices for facts in self.survey.facts.values())
        example = {"train": {"packages": ["python=3.11", "pytorch-cpu", "numpy"]}}
        advice = " For the nodes' accelerators, see the project's examples in inventories/." if has_devices else ""
        yield Entry(f"Environments, the same on every node.{advice}", {"conda_envs": example}, is_set=False)


def _description(facts: Facts) -> str:
    stack = facts[Stack]
    parts = [f"{facts.distro.title} {facts.release}", facts.architecture, f"{facts.cores} cores"]
    if stack.devices or stack.trouble:
        parts.append(stack.trouble.cause if stack.trouble else f"{len(stack.devices)} x {stack.accelerator.title}")
    others = (
        f" For another cluster network, set `address`: {', '.join(facts.addresses)}." if facts.addresses[1:] else ""
    )
    return f"{', '.join(parts)}.{others}"
