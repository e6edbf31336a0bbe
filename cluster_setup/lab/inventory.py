"""The inventory that a lab comes with, written to be read and edited."""

import json
from collections.abc import Mapping
from pathlib import Path

_TEMPLATE = '''\
"""This lab's inventory. Edit it and provision again; it is deleted with the lab."""

cluster = (
    # The first node is the head: it controls Slurm and starts jobs.
    [
{hosts}
    ],
    {{
{settings}
        # Jobs run as the first user.
        "users": {{"trainer": {{"uid": 2000}}}},
        # In Miniconda's format, but built on this machine from conda-forge's packages.
        "conda_installer": {installer},
        "conda_envs": {{"train": {{"packages": ["python=3.11", "pytorch-cpu", "numpy"]}}}},
    }},
)
'''

_COMMENTS = {
    "ssh_user": "The login on every node. It has sudo.",
    "proxy": "The only way out of the lab's network. It leads to package hosts and nowhere else.",
    "ca_bundle": "Bare nodes trust no certificates, so they get this machine's.",
    "nfs_server": "A container cannot serve NFS, so the lab mounts one directory at /srv/share in all nodes.",
}


def render(addresses: Mapping[str, str], settings: Mapping[str, str | None], installer: Path) -> str:
    """Return the text of the lab's inventory.py."""
    hosts = [f'({_literal(node)}, {{"ssh_hostname": {_literal(address)}}}),' for node, address in addresses.items()]
    lines = []
    for name, value in settings.items():
        if name in _COMMENTS:
            lines.append(f"# {_COMMENTS[name]}")
        lines.append(f"{_literal(name)}: {_literal(value)},")
    return _TEMPLATE.format(hosts=_indent(hosts), settings=_indent(lines), installer=_literal(str(installer)))


def _literal(value: str | None) -> str:
    return "None" if value is None else json.dumps(value, ensure_ascii=False)


def _indent(lines: list[str]) -> str:
    return "\n".join(" " * 8 + line for line in lines)
