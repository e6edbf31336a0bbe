"""From pyinfra's host data to a `Cluster`, or to one error that lists everything wrong with it."""

import os
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, TypeAdapter, ValidationError, create_model
from pyinfra.api.host import Host
from pyinfra.api.inventory import Inventory
from pyinfra.connectors.ssh import ConnectorData

from cluster_setup.errors import UsageError
from cluster_setup.inventory.cluster import Cluster, Node
from cluster_setup.inventory.conda_env import CondaEnv
from cluster_setup.inventory.consistency import contradictions, suggestion
from cluster_setup.inventory.settings import NodeSettings, Partition, Settings, Share, User
from cluster_setup.inventory.values import HostName, Model

M = TypeVar("M", bound=BaseModel)

_SSH_FIELDS: dict[str, Any] = {key: (kind | None, None) for key, kind in get_type_hints(ConnectorData).items()}
_Ssh = create_model("_Ssh", __config__={"coerce_numbers_to_str": True}, **_SSH_FIELDS)
_NESTED: dict[object, type[Model]] = {"users": User, "shares": Share, "conda_envs": CondaEnv, "slurm_partitions": Partition}
_KNOWN = [*Settings.model_fields, *NodeSettings.model_fields, *_SSH_FIELDS]
_HOST_NAME: TypeAdapter[str] = TypeAdapter(HostName)


def validate(inventory: Inventory, name: str, directory: Path) -> Cluster:
    """Check the inventory, and normalise the SSH settings of its hosts in place."""
    reader = _Reader(directory)
    nodes = tuple(reader.node(host) for host in inventory)
    cluster = Cluster(nodes, reader.settings(list(inventory)))
    if problems := reader.problems or list(contradictions(cluster)):
        raise UsageError("\n".join(f"{name}: {problem}" for problem in dict.fromkeys(problems)))
    return cluster


class _Reader:
    """Reads on past a problem, with defaults in place of what was wrong."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.problems: list[str] = []

    def node(self, host: Host) -> Node:
        name = host.name.split("/", 1)[-1].removeprefix("@") if host.name.startswith("@") else host.name
        try:
            _HOST_NAME.validate_python(name)
        except ValidationError:
            self.problems.append(f"hosts: {name!r} is not a host name; put a login or port in ssh_user or ssh_port")
        data = host.data.dict()
        self.problems += [
            f"{key}: unknown setting{suggestion(str(key), _KNOWN) or '; your own data goes under `vars`'}"
            for key in data
            if key not in _KNOWN and not str(key).startswith("_")
        ]
        self._normalise_ssh(host, self._parse(_Ssh, data).model_dump(exclude_none=True))
        return Node(name, host.name, self._parse(NodeSettings, data))

    def settings(self, hosts: list[Host]) -> Settings:
        if not hosts:
            self.problems.append('no hosts; write, for example, cluster = (["n1", "n2"], {"ssh_user": "admin"})')
            return Settings()
        first, *others = (host.data.dict() for host in hosts)
        for key in sorted(Settings.model_fields.keys() - {"vars"}):
            default = Settings.model_fields[key].default
            for host, data in zip(hosts[1:], others, strict=True):
                if data.get(key, default) != first.get(key, default):
                    self.problems.append(f"{key}: holds for the whole cluster, but {hosts[0]} and {host} disagree on it")
                    break
        return self._parse(Settings, first)

    def _normalise_ssh(self, host: Host, ssh: dict[str, Any]) -> None:
        if host.name.startswith("@vagrant/"):
            # As `vagrant ssh` does: a rebuilt machine has a new host key at the old address.
            ssh.setdefault("ssh_known_hosts_file", os.devnull)
            ssh["ssh_key"] = ssh.get("ssh_key", "").strip('"')
        for key, value in ssh.items():
            if isinstance(value, str) and "password" not in key:
                value = value.strip()
            if value and key in ("ssh_key", "ssh_config_file", "ssh_known_hosts_file"):
                value = str(self.directory / Path(value).expanduser())
                if key != "ssh_known_hosts_file" and not Path(value).exists():
                    self.problems.append(f"{key}: there is no file {value}")
            setattr(host.data, key, value)

    def _parse(self, model: type[M], data: dict[str, Any]) -> M:
        given = {key: value for key, value in data.items() if key in model.model_fields}
        try:
            return model.model_validate(given, context=self.directory)
        except ValidationError as error:
            self.problems += _explain(error.errors())
            return model()


def _explain(errors: Iterable[Any]) -> Iterator[str]:
    for error in errors:
        location = [str(part) for part in error["loc"] if part != "[key]"]
        message = error["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        if error["type"] == "extra_forbidden":
            fields = _NESTED[location[0]].model_fields
            close = get_close_matches(location[-1].lower(), fields, n=1)
            message = "unknown setting; " + (f"did you mean {close[0]}?" if close else f"known: {', '.join(fields)}")
        elif error["type"] in ("model_type", "dict_type"):
            message = "expected a mapping"
        elif error["type"] == "tuple_type":
            message = "expected a list"
        yield f"{'.'.join(location)}: {message}"
