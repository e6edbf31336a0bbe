"""pyinfra's settings for reaching a node. They are validated here, since pyinfra does so only as it connects."""

import os
import sys
from functools import cache
from getpass import getpass
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, ValidationInfo, create_model
from pyinfra.connectors.ssh import ConnectorData

from cluster_setup.core.errors import UsageError
from cluster_setup.core.inventory.markers import FILE_PATH, FREE_TEXT, NAMES_HOST
from cluster_setup.core.inventory.values import (
    ADDRESS_RANGE,
    ANY_CASE,
    NOT_BOOLEAN,
    Model,
    controller_file,
    controller_path,
    matching,
)


def _private_key(value: str, info: ValidationInfo) -> str:
    path = controller_file(value, info)
    if path.suffix == ".pub":
        raise ValueError("this is a public key; name the private one")
    return str(path)


def _config_file(value: str, info: ValidationInfo) -> str:
    path = controller_path(value, info)
    return str(path if path == Path("/dev/null") else controller_file(value, info))


def _known_hosts(value: str, info: ValidationInfo) -> str:
    return str(controller_path(value, info))


def _yes_or_no(value: Any) -> Any:
    return ("yes" if value else "no") if isinstance(value, bool) else value


_Password = Annotated[str, StringConstraints(strip_whitespace=False), FREE_TEXT]
_NARROWED: dict[str, Any] = {
    "ssh_hostname": Annotated[
        str,
        matching(
            r"(?a)\w[\w.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(%[\w.-]+)?",
            "a host name or address alone; put a login or port in ssh_user or ssh_port",
        ),
        matching(rf"(?!{ADDRESS_RANGE}$).*", "one address; a range goes in the list of hosts"),
        NAMES_HOST,
    ],
    "ssh_port": Annotated[int, Field(ge=1, le=65535), NOT_BOOLEAN],
    "ssh_user": Annotated[str, matching(r"[^\s:]+", "a login name")],
    "ssh_password": _Password,
    "ssh_key": Annotated[str, AfterValidator(_private_key), FILE_PATH],
    "ssh_key_password": _Password,
    "ssh_config_file": Annotated[str, AfterValidator(_config_file), FILE_PATH],
    "ssh_known_hosts_file": Annotated[str, AfterValidator(_known_hosts), FILE_PATH],
    "ssh_strict_host_key_checking": Annotated[
        Literal["accept-new", "yes", "no", "off", "ask"], ANY_CASE, BeforeValidator(_yes_or_no)
    ],
    "ssh_connect_retries": Annotated[int, Field(ge=0)],
    "ssh_file_transfer_protocol": Annotated[Literal["sftp", "scp"], ANY_CASE],
}
PASSWORD_SOURCES = {
    "ssh_password_env": ("ssh_password", "SSH password"),
    "ssh_key_password_env": ("ssh_key_password", "Passphrase of the SSH key"),
    "sudo_password_env": ("_sudo_password", "Password for sudo"),
}
"""The settings that name an environment variable, each with the setting that it fills and its prompt."""
_Variable = Annotated[str, matching(r"[A-Z_][A-Z0-9_]*", "the name of an environment variable, in capitals")]
_FIELDS: dict[str, Any] = {
    **{name: (kind, None) for name, kind in (get_type_hints(ConnectorData) | _NARROWED).items()},
    **dict.fromkeys(PASSWORD_SOURCES, (_Variable | None, None)),
    # A pydantic field's name cannot start with an underscore.
    "sudo": (bool | None, Field(None, alias="_sudo")),
    "sudo_password": (_Password | None, Field(None, alias="_sudo_password")),
}

Login = create_model("Login", __base__=Model, **_FIELDS)


@cache
def password(variable: str, what: str) -> str:
    """Return the value of the environment variable, or else ask for it on the terminal, once."""
    if given := os.environ.get(variable):
        return given
    if not sys.stdin.isatty():
        raise UsageError(f"{what}: set {variable}, or run this in a terminal to be asked.")
    return getpass(f"{what} ({variable}): ")
