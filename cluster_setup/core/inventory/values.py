"""The kinds of value that settings hold.

Whatever ends up in a config file is restricted here to characters that mean nothing in any of those files.
"""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path, PurePath
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from cluster_setup.core.inventory.files import Files
from cluster_setup.core.inventory.markers import FILE_PATH, NAMES_HOST, UNMARKED, MarkedSettings
from cluster_setup.core.ranges import count

SYSTEM_DIRECTORIES = {"/", "/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/usr", "/var"}
ADDRESS_RANGE = r"(?=.*-)[0-9-]+(\.[0-9-]+){3,}"


@dataclass(frozen=True)
class ValidationContext:
    """What validators need to know of the inventory."""

    files: Files
    node_names: Mapping[str, str] = field(default_factory=dict)
    """The nodes' names as the list of hosts writes them, by their lower-case form."""
    marked: MarkedSettings = UNMARKED
    """For reading a YAML file that a setting names."""


class Model(BaseModel):
    """The base of all settings models: frozen, strict about unknown keys, and lenient about their case."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        defer_build=True,  # Most are only ever validated as part of another.
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        return cls.tidied(given) if isinstance(given, dict) else given

    @classmethod
    def tidied(cls, given: dict[Any, Any]) -> dict[str, Any]:
        """Return the input with its keys folded and its paths as text, ready for validation.

        A list or mapping with nothing under it, as in YAML's `users:`, is dropped and so keeps its default.
        """
        collections = {name for name, each in cls.model_fields.items() if isinstance(each.default, tuple | dict)}
        return {
            key: str(value) if isinstance(value, PurePath) else value
            for key, value in fold_keys(given).items()
            if value is not None or key not in collections
        }


def fold_keys(given: dict[Any, Any]) -> dict[str, Any]:
    """Return the mapping with its keys in lower case and without spaces around them."""
    folded = {}
    for key, value in given.items():
        name = str(key).strip().lower()
        if name in folded:
            raise ValueError(f"{name} is given twice")
        folded[name] = value
    return folded


def matching(pattern: str, expected: str) -> AfterValidator:
    """Return a validator that fails with "expected EXPECTED" unless the whole value matches the pattern."""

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


def _path_text(value: str | Path) -> str:
    text = str(value).strip()
    # Such a value is a key's content or a URL, and must not be repeated in a message.
    if not text or re.search(r"[\x00-\x1f\ud800-\udfff]|-----BEGIN|^\w+:/", text):
        raise ValueError("expected the path of a file on the controller")
    try:
        Path(text).expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home directory for {text}") from None
    return text


def context_of(info: ValidationInfo) -> ValidationContext:
    return info.context or ValidationContext(Files(Path()))


def as_listed(name: str, info: ValidationInfo) -> str:
    """Return a node's name in the letter case that the list of hosts gives it. Any other name stays as it is."""
    return context_of(info).node_names.get(name.lower(), name)


def _files(info: ValidationInfo) -> Files:
    return context_of(info).files


def controller_path(value: str | Path, info: ValidationInfo) -> Path:
    """Resolve the path of a file or folder that nodes are given, and that a bundle therefore carries."""
    return _files(info).find(_path_text(value))


def _unbundled_path(value: str | Path, info: ValidationInfo) -> Path:
    """Resolve the path of a file that only the controller uses, and that a bundle therefore does not carry."""
    return _files(info).directory / Path(_path_text(value)).expanduser()


def controller_file(value: str | Path, info: ValidationInfo) -> Path:
    """Like `controller_path`, but raise ValueError unless the path is a readable file."""
    path = controller_path(value, info)
    try:
        if not path.is_file():
            raise ValueError(f"there is no file {path}{_files(info).hint}")
        path.open("rb").close()
    except OSError as error:
        raise ValueError(f"the file cannot be read: {error.strerror}") from None
    return path


def controller_files(pattern: str | Path, info: ValidationInfo) -> list[Path]:
    """Like `controller_file`, but for a glob, which must match at least one file."""
    whole = _unbundled_path(pattern, info)
    if not re.search(r"[*?[]", str(pattern)) or os.path.isfile(whole):  # noqa: PTH113 (Path.is_file can raise.)
        return [controller_file(pattern, info)]
    matches = _files(info).matching(_path_text(pattern))
    if not matches:
        raise ValueError(f"no file matches {whole}")
    return [controller_file(match, info) for match in matches]


def web_url(value: str) -> str:
    """Return an HTTP or HTTPS URL with its scheme in lower case, or raise ValueError."""
    try:
        parts = urlsplit(value)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"(?a)[\w.~:/?#\[\]@!$&()*+,;=%-]+", value):
        raise ValueError("expected a URL that starts with http:// or https:// and has special characters %-encoded")
    return parts.scheme + value[len(parts.scheme) :]


def file_or_url(source: str, info: ValidationInfo) -> str:
    return web_url(source) if "://" in source else str(controller_file(source, info))


def _not_a_bad_address(name: str) -> str:
    if re.fullmatch(rf"[0-9.]+|{ADDRESS_RANGE}", name) and not is_address(name):
        raise ValueError("expected a host name or an IPv4 address")
    return name


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a whole number")
    return value


def _node_path(value: str) -> str:
    path = posixpath.normpath("/" + value.lstrip("/"))
    if path in SYSTEM_DIRECTORIES:
        raise ValueError(f"{path} belongs to the system; choose a directory of its own")
    return path


def _cluster_address(value: str) -> str:
    address = IPv4Address(value) if is_address(value) else None
    if address is None or address.is_loopback or address.is_unspecified or address.is_multicast:
        raise ValueError("expected an IPv4 address that other nodes can reach, such as 192.0.2.11")
    return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _lines(value: Any) -> Any:
    return [line for line in value.splitlines() if line.strip()] if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | PurePath) else value


def _network(value: str) -> str:
    try:
        if 16 <= (network := IPv4Network(value, strict=False)).prefixlen <= 30:
            return str(network)
    except ValueError:
        pass
    raise ValueError("expected an IPv4 network from /16 to /30, such as 192.168.100.0/24")


def _valid_ranges(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        count(pattern)
    return patterns


ANY_CASE = BeforeValidator(_lower)
ONE_OR_MORE = BeforeValidator(_listed)
NOT_BOOLEAN = BeforeValidator(_not_boolean)

_LABEL = r"[A-Za-z0-9]([\w-]{0,61}[A-Za-z0-9])?"
HostName = Annotated[
    str,
    matching(rf"(?a){_LABEL}(\.{_LABEL})*", "a host name: letters, digits, '-' and '.'"),
    AfterValidator(_not_a_bad_address),
]
NodeName = Annotated[HostName, AfterValidator(as_listed), NAMES_HOST]
ACCOUNT_NAME = r"(?a)[A-Za-z_][\w.-]{0,31}"
AccountName = Annotated[str, matching(ACCOUNT_NAME, "an account name: letters, digits, '_', '.', '-'")]
Name = Annotated[str, matching(r"(?a)[A-Za-z0-9][\w.-]{0,63}", "a name of letters, digits, '_', '.' and '-'")]
PackageName = Annotated[
    str, matching(r"(?a)[A-Za-z0-9][\w.+-]*", "a package name, without a version; write several as [a, b]")
]
Line = Annotated[str, matching(r"[^\x00-\x1f\x7f]+", "one line of text")]
Lines = Annotated[tuple[Line, ...], BeforeValidator(_lines)]
Argument = Annotated[Line, matching(r"[^-].*", "a name, not an option")]
Url = Annotated[str, AfterValidator(web_url)]
Sha256 = Annotated[str, ANY_CASE, matching(r"[0-9a-f]{64}", "64 hexadecimal digits")]
Address = Annotated[str, AfterValidator(_cluster_address), NAMES_HOST]
AccountId = Annotated[int, Field(ge=1, lt=2**31), NOT_BOOLEAN]
NodePath = Annotated[
    str,
    matching(r"(?a)/[\w./+@-]*", "an absolute path of letters, digits and _ . / + @ -"),
    AfterValidator(_node_path),
]
NodeRanges = Annotated[tuple[str, ...], ONE_OR_MORE, AfterValidator(_valid_ranges), NAMES_HOST]
Network = Annotated[str, AfterValidator(_network)]
ControllerFile = Annotated[Path, AfterValidator(controller_file), FILE_PATH]
ControllerPath = Annotated[Path, AfterValidator(_unbundled_path), FILE_PATH]
