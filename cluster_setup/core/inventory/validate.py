"""From pyinfra's host data to a `Cluster`, or to one error that lists everything wrong with it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pyinfra.api.host import Host
from pyinfra.api.inventory import Inventory

from cluster_setup.core.inventory.cluster import Cluster, Node
from cluster_setup.core.inventory.consistency import setting_conflicts, shared_destinations
from cluster_setup.core.inventory.files import Files
from cluster_setup.core.inventory.group_data import origin
from cluster_setup.core.inventory.login import PASSWORD_SOURCES, Login, password
from cluster_setup.core.inventory.problems import explain, inventory_error, unknown_setting
from cluster_setup.core.inventory.schema import keys_of, schema_of
from cluster_setup.core.inventory.settings import Settings
from cluster_setup.core.inventory.values import ADDRESS_RANGE, HostName, Model, ValidationContext
from cluster_setup.core.names import first_few
from cluster_setup.core.strays import STRAY, describe_stray

if TYPE_CHECKING:
    from cluster_setup.core.feature import Feature

M = TypeVar("M", bound=Model)

_HOST_NAME: TypeAdapter[str] = TypeAdapter(HostName)


def validate(
    inventory: Inventory, name: str, directory: Path, features: tuple["Feature", ...], logins: bool = True
) -> Cluster:
    """Return the inventory as a `Cluster`, or raise a UsageError that lists every problem.

    With `logins`, also check the hosts' SSH settings and normalise them in place.
    """
    hosts = list(inventory)
    if not hosts:
        example = 'in Python, cluster = (["n1", "n2"], {"ssh_user": "admin"}); in YAML, hosts: [n1, n2]'
        raise inventory_error([(name, f"no hosts; for example, {example}")])
    reader = _Reader(name, directory, hosts, features, logins)
    nodes = tuple(map(reader.node, hosts))
    settings = reader.settings(nodes)
    if problems := list(reader.problems()):
        raise inventory_error(problems)
    cluster = Cluster(nodes, settings, features, reader.files.used)
    if conflicts := [*setting_conflicts(cluster), *shared_destinations(hosts if logins else ())]:
        raise inventory_error((name, conflict) for conflict in conflicts)
    for host, (source, (setting, what)) in product(hosts if logins else (), PASSWORD_SOURCES.items()):
        if variable := host.data.get(source):
            setattr(host.data, setting, password(variable, what))
    return cluster


class _Reader:
    """Parses the hosts' data and collects the problems. It reads on past one, with defaults for what was wrong."""

    def __init__(
        self, name: str, directory: Path, hosts: list[Host], features: tuple["Feature", ...], logins: bool
    ) -> None:
        self._name, self._logins = name, logins
        self.files = Files(directory, hosts[0].data.get("bundle"))
        self._hosts = hosts
        self._schema = schema_of(features)
        self._cluster_wide = [key for key in keys_of(self._schema.settings) if key != "vars"]
        self._found: dict[tuple[str, str], list[str]] = defaultdict(list)

    def problems(self) -> Iterator[tuple[str, str]]:
        """Yield each (file, problem) once. The problem names its hosts, unless all of them have it."""
        for (file, problem), hosts in self._found.items():
            yield file, f"{problem} (on {first_few(hosts, 3)})" if 0 < len(hosts) < len(self._hosts) else problem

    def node(self, host: Host) -> Node:
        name = host.name.split("/", 1)[-1].removeprefix("@") if host.name.startswith("@") else host.name
        try:
            _HOST_NAME.validate_python(name)
        except ValidationError:
            self._found[self._name, f"hosts: {name!r} is not a host name; {_name_hint(name)}"] = []
        data = _data(host)
        for key in data:
            if key not in self._schema.keys and not str(key).startswith("_"):
                self._record([host], key, unknown_setting(key, self._schema.keys, "your own data goes under `vars`"))
        if host.name.startswith("@vagrant/"):
            # As `vagrant ssh` does: a rebuilt machine has a new host key at the old address.
            data.setdefault("ssh_known_hosts_file", os.devnull)
            if isinstance(data.get("ssh_key"), str):
                data["ssh_key"] = data["ssh_key"].strip('"')
        unbundled = ValidationContext(Files(self.files.directory))  # No private key goes into a bundle.
        if self._logins and (login := self._parse(Login, data, [host], unbundled)):
            for field, value in login:
                if field in login.model_fields_set:
                    setattr(host.data, Login.model_fields[field].alias or field, value)
        context = ValidationContext(self.files, marked=self._schema.marked)
        settings = self._parse(self._schema.node_settings, data, [host], context)
        return Node(name, host.name, settings or self._schema.node_settings())

    def settings(self, nodes: tuple[Node, ...]) -> Settings:
        """Return the cluster-wide settings, and record a problem for each on which hosts disagree.

        Each distinct set of values is parsed once. They are compared by what they mean, not by how they are written.
        """
        variants: list[tuple[dict[str, Any], list[Host]]] = []
        for host in self._hosts:
            given = {key: value for key, value in _data(host).items() if key in self._cluster_wide}
            if members := next((members for values, members in variants if values == given), None):
                members.append(host)
            else:
                variants.append((given, [host]))
        node_names = {"head": "head"} | {node.name.lower(): node.name for node in nodes}
        context = ValidationContext(self.files, node_names, self._schema.marked)
        # One at a time, since each may hold many expanded ranges.
        parsed = (
            (self._parse(self._schema.settings, _data(hosts[0]), hosts, context), hosts[0]) for _, hosts in variants
        )
        first, host = next(parsed)
        differing: dict[str, Host] = {}
        for other, other_host in parsed:
            for key in self._cluster_wide if first and other else ():
                if getattr(other, key) != getattr(first, key):
                    differing.setdefault(key, other_host)
        for key, other_host in differing.items():
            problem = f"{key}: holds for the whole cluster, but {host} and {other_host} disagree on it"
            if self._name.endswith(".py") and not all(_data(each) for each in (host, other_host)):
                problem += "; every top-level list is a group of hosts, unless its name starts with _"
            self._found[self._name, problem] = []
        return first or self._schema.settings()

    def _parse(self, model: type[M], data: dict[str, Any], hosts: list[Host], context: ValidationContext) -> M | None:
        try:
            return model.model_validate({key: data[key] for key in keys_of(model) if key in data}, context=context)
        except ValidationError as error:
            for setting, problem in explain(model, error):
                self._record(hosts, setting, problem)
            return None

    def _record(self, hosts: list[Host], setting: str, problem: str) -> None:
        self._found[str(origin(hosts[0], setting) or self._name), problem] += [host.name for host in hosts]


def _data(host: Host) -> dict[str, Any]:
    return host.data.dict()  # type: ignore[no-any-return]


def _name_hint(name: str) -> str:
    if stray := STRAY.search(name):
        return describe_stray(stray[0])
    if "[" in name or re.fullmatch(ADDRESS_RANGE, name):
        return "ranges such as node[01-16] and 192.0.2.11-14 are for YAML; in Python use a list comprehension"
    if "@" in name or ":" in name:
        return "put a login, port or IPv6 address in ssh_user, ssh_port or ssh_hostname"
    return "give one IPv4 address, or one name of letters, digits, '-' and '.'"
