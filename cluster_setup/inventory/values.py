"""The kinds of value that settings hold.

Whatever ends up in a config file is restricted here to characters that mean nothing in any of those files.
"""

import posixpath
import re
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from cluster_setup.inventory.ranges import expand

_SYSTEM_DIRECTORIES = {"/", "/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/usr", "/var"}


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"expected {expected}")
        return value

    return AfterValidator(check)


def is_address(text: str) -> bool:
    try:
        IPv4Address(text)
    except ValueError:
        return False
    return True


def controller_file(value: str | Path, info: ValidationInfo) -> Path:
    """Resolve a path against the inventory's directory, which validation is given as its context."""
    path = Path(info.context or "") / Path(value).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    return path


def _node_path(value: str) -> str:
    path = posixpath.normpath("/" + value.lstrip("/"))
    if path in _SYSTEM_DIRECTORIES:
        raise ValueError(f"{path} belongs to the system; choose a directory of its own")
    return path


def _cluster_address(value: str) -> str:
    if not is_address(value) or IPv4Address(value).is_loopback:
        raise ValueError("expected an IPv4 address that other nodes can reach, such as 192.0.2.11")
    return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _lines(value: Any) -> Any:
    return [line for line in value.splitlines() if line.strip()] if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _expanded(patterns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for pattern in patterns for name in expand(pattern))


ANY_CASE = BeforeValidator(_lower)

_LABEL = r"[A-Za-z0-9]([\w-]{0,61}[A-Za-z0-9])?"
HostName = Annotated[str, matching(rf"(?a){_LABEL}(\.{_LABEL})*", "a host name: letters, digits, '-' and '.'")]
AccountName = Annotated[str, matching(r"(?a)[A-Za-z_][\w.-]{0,31}", "an account name: letters, digits, '_', '.', '-'")]
Name = Annotated[str, matching(r"(?a)[A-Za-z0-9][\w.-]{0,63}", "a name of letters, digits, '_', '.' and '-'")]
PackageName = Annotated[str, matching(r"(?a)[A-Za-z0-9][\w.+-]*", "a package name, without a version")]
Line = Annotated[str, matching(r"[^\x00-\x1f\x7f]+", "one line of text")]
Lines = Annotated[tuple[Line, ...], BeforeValidator(_lines)]
Argument = Annotated[Line, matching(r"[^-].*", "a name, not an option")]
Url = Annotated[str, matching(r"https?://[^\s/]+\S*", "a URL that starts with http:// or https://")]
Sha256 = Annotated[str, ANY_CASE, matching(r"[0-9a-f]{64}", "64 hexadecimal digits")]
Address = Annotated[str, AfterValidator(_cluster_address)]
AccountId = Annotated[int, Field(ge=1, lt=2**31)]
NodePath = Annotated[
    str,
    matching(r"(?a)/[\w./+@-]*", "an absolute path of letters, digits and _ . / + @ -"),
    AfterValidator(_node_path),
]
NodeNames = Annotated[tuple[str, ...], BeforeValidator(_listed), AfterValidator(_expanded)]
ControllerFile = Annotated[Path, AfterValidator(controller_file)]
