"""The entries of `accelerator_files`. An installer's name tells its vendor, part, version and architecture."""

import re
from collections import Counter
from functools import cached_property
from pathlib import PurePath
from typing import Annotated, Any, NamedTuple
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, field_validator, model_validator

from cluster_setup.core.inventory.markers import FILE_PATH
from cluster_setup.core.inventory.values import Line, Model, Sha256, controller_files, matching, web_url
from cluster_setup.features.accelerators.vendors import ACCELERATORS

_NAMES = {(vendor.name, part): pattern for vendor in ACCELERATORS for part, pattern in vendor.installer_names.items()}
_SUMMARIES = [vendor.installer_summary for vendor in ACCELERATORS if vendor.installer_summary]
_REFUSALS = {
    **{pattern: advice for vendor in ACCELERATORS for pattern, advice in vendor.refused_installers.items()},
    r"\.zip$": "must be unpacked first",
    r"\(\d+\)": "is not named like its vendor's file; take out the number in brackets",
    r"": f"is not named like {', '.join(_SUMMARIES[:-1])} or {_SUMMARIES[-1]}; leave it out",
}
_MACHINES = {"x86-64": "x86_64", "linux": "x86_64", "linux_sbsa": "aarch64"}


class Kind(NamedTuple):
    """What an installer's file name says about it."""

    accelerator: str
    part: str
    version: str
    architecture: str
    """Empty if the installer suits any."""


def _is_url(source: str) -> bool:
    return "://" in source


def _name(source: str) -> str:
    return PurePath(unquote(urlsplit(source).path) if _is_url(source) else source).name


def _kind(name: str) -> Kind:
    """Parse an installer's file name. Raise ValueError, with advice, if it is not a supported one."""
    for (accelerator, part), pattern in _NAMES.items():
        if match := re.fullmatch(pattern, name, re.IGNORECASE):
            machine = (match.groupdict().get("machine") or "").lower()
            return Kind(accelerator, part, match["version"], _MACHINES.get(machine, machine))
    advice = next(advice for pattern, advice in _REFUSALS.items() if re.search(pattern, name, re.IGNORECASE))
    raise ValueError(f"{name} {advice}")


class VendorFile(Model, title="Installer"):
    """An entry of `accelerator_files`."""

    source: Annotated[Line, FILE_PATH]
    """A controller path, which may have wildcards, or a URL. The file must have the name that its vendor gave it."""
    sha256: Sha256 | None = None
    """The checksum that it must have. A URL needs one."""
    version: Annotated[str, matching(r"(?a)\d[\w.-]*", "a version, such as 8.2.RC1")] | None = None
    """What it reports once installed, if that is not the version in its name."""

    @cached_property
    def kind(self) -> Kind:
        kind = _kind(_name(self.source))
        return kind._replace(version=self.version or kind.version)

    @property
    def name(self) -> str:
        return _name(self.source)

    @field_validator("source")
    @classmethod
    def _known(cls, source: str) -> str:
        _kind(_name(source))
        return web_url(source) if _is_url(source) else source

    @model_validator(mode="after")
    def _checksummed(self) -> "VendorFile":
        if _is_url(self.source) and not self.sha256:
            raise ValueError("root will run this download, so write it as a mapping with `source` and `sha256`")
        return self


def _expand_entries(given: Any, info: ValidationInfo) -> Any:
    """Turn each entry, which may be just a source, into a mapping for every file that it matches."""
    entries = [given] if isinstance(given, str | PurePath | dict) else given
    if not isinstance(entries, list | tuple):
        raise ValueError("expected a list")
    found: list[Any] = []
    for entry in entries:
        entry = VendorFile.tidied(entry if isinstance(entry, dict) else {"source": entry})
        source = entry.get("source")
        if isinstance(source, str) and not _is_url(source):
            paths = controller_files(source, info)
            for path in paths:  # Validated here: a later error would cite an index that the user's list lacks.
                _kind(path.name)
            found += [entry | {"source": str(path)} for path in paths]
        else:
            found.append(entry)
    return found


def _one_stack(files: tuple[VendorFile, ...]) -> tuple[VendorFile, ...]:
    """Refuse two installers of the same part, and parts of one product from different releases."""
    slots = Counter(file.kind._replace(version="") for file in files)
    if twice := [file.name for file in files if slots[file.kind._replace(version="")] > 1]:
        raise ValueError(f"{' and '.join(twice[:2])} are the same part; where nodes differ, set this for each host")
    for vendor in ACCELERATORS:
        for product, parts in vendor.released_together.items():
            members = (file for file in files if file.kind.accelerator == vendor.name and file.kind.part in parts)
            releases = {_kind(file.name).version.lower(): file.name for file in members}
            if len(releases) > 1:
                raise ValueError(f"{' and '.join(releases.values())} belong to different releases of {product}")
    return files


VendorFiles = Annotated[tuple[VendorFile, ...], BeforeValidator(_expand_entries), AfterValidator(_one_stack), FILE_PATH]
