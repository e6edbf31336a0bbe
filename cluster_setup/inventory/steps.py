"""What is done to an environment once conda has made it: the way to vendors' own builds of frameworks."""

import os
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from cluster_setup.inventory.repository import Repository
from cluster_setup.inventory.values import (
    ONE_OR_MORE,
    ControllerFile,
    Line,
    Model,
    Name,
    NodePath,
    PackageName,
    controller_files,
    controller_path,
    matching,
)

_SOURCES = ("git", "folder", "editable")
_WHEEL_TAIL = 1 << 16


def _self_contained(requirement: str) -> str:
    if re.match(r"-[rce]|--requirement|--constraint|--editable|\.|file:", requirement):
        raise ValueError("this needs files that the nodes do not have; list the packages, or use `steps`")
    if match := re.fullmatch(r"([\w.-]+)\s*=\s*(\d\S*)", requirement):
        raise ValueError(f"pip needs two signs: {match[1]}=={match[2]}")
    return requirement


def _words(line: str) -> str:
    """Raises ValueError at a quote that is not closed."""
    if shlex.split(line)[0] in (".", "source"):
        raise ValueError("give just the script and its arguments")
    return line


def _wheels(patterns: tuple[Path, ...], info: ValidationInfo) -> tuple[Path, ...]:
    paths = tuple(dict.fromkeys(path for pattern in patterns for path in controller_files(pattern, info)))
    for path in paths:
        if not re.fullmatch(r"([^-]+-){4,5}[^-]+\.whl", path.name):
            raise ValueError(f"{path.name} is not named like a wheel: NAME-VERSION-PYTHON-ABI-PLATFORM.whl")
    return paths


def _folder(value: Path, info: ValidationInfo) -> Path:
    path = controller_path(value, info)
    if not any((path / name).is_file() for name in ("setup.py", "pyproject.toml")):
        raise ValueError(f"there is no setup.py or pyproject.toml in {path}")
    return path


def _as_text(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("put true or false in quotes, spelt as the program wants it")
    return value


PipLine = Annotated[Line, AfterValidator(_self_contained)]
VariableName = Annotated[str, matching(r"(?a)[A-Za-z_]\w*", "a variable's name: letters, digits and '_'")]
Value = Annotated[str, BeforeValidator(_as_text), matching(r"[^\x00-\x1f\x7f]*", "one line of text")]
Entry = Annotated[Line, matching(r"[^:$]+", "one path, without ':' or '$'; what the variable holds is kept after it")]


class Variables(Model):
    source: Annotated[tuple[Annotated[Line, AfterValidator(_words)], ...], ONE_OR_MORE] = ()
    """Scripts on the nodes for bash to source, each with its arguments. A relative path is inside the environment."""
    variables: dict[VariableName, Value] = Field(default={})
    """Variables to set after those scripts. A value is taken as it is: `$` is not expanded."""
    paths: dict[VariableName, Annotated[tuple[Entry, ...], ONE_OR_MORE]] = Field(default={})
    """Entries to put in front of lists such as `LD_LIBRARY_PATH`. A relative path is inside the environment."""


class Step(Variables):
    pip: Annotated[tuple[PipLine, ...], ONE_OR_MORE] = ()
    """Lines of a pip requirements file."""
    wheels: Annotated[tuple[Path, ...], ONE_OR_MORE, AfterValidator(_wheels)] = ()
    """Controller files, which may have wildcards. A node takes those of its architecture."""
    git: Annotated[str, matching(r"(?a)[\w/][\w.~:/@+=%-]*", "a git URL, or a path on the nodes")] | None = None
    """A repository to build from."""
    ref: Annotated[str, matching(r"(?a)\w[\w./+-]*", "a branch, tag or commit")] | None = None
    """Its branch, tag or commit. Unset: its default branch."""
    folder: Annotated[Path, AfterValidator(_folder)] | None = None
    """A controller folder to build from."""
    patches: Annotated[tuple[ControllerFile, ...], ONE_OR_MORE] = ()
    """Controller files to apply to `git` or `folder` first, with `patch -p1`."""
    editable: NodePath | None = None
    """A folder on a share, to install with `pip install -e`."""
    flags: Annotated[
        tuple[Annotated[Line, matching(r"-\S+", "a flag: --no-deps, --name=value")], ...], ONE_OR_MORE
    ] = ()
    """Flags for this step's `pip install`, such as `--no-deps` and `--no-build-isolation`."""
    system_packages: Annotated[tuple[PackageName, ...], ONE_OR_MORE] = ()
    """What every node needs for this step. It is installed with all other system packages, before any step."""
    repositories: dict[Name, Repository] = Field(default={})
    """Where those come from."""

    @property
    def installs(self) -> bool:
        return bool(self.pip or self.wheels or self.git or self.folder or self.editable)

    @model_validator(mode="after")
    def _coherent(self) -> "Step":
        if not self.model_fields_set:
            raise ValueError("this step is empty")
        if len(sources := [name for name in _SOURCES if getattr(self, name)]) > 1:
            raise ValueError(f"give `{sources[0]}` and `{sources[1]}` a step each")
        if self.ref and not self.git:
            raise ValueError("`ref` needs `git`")
        if self.patches and not (self.git or self.folder):
            raise ValueError("`patches` need `git` or `folder`")
        if self.flags and not self.installs:
            raise ValueError("`flags` hold for their own step, and this one installs nothing")
        return self

    def folder_files(self) -> Iterator[Path]:
        """Without what git and Python leave there."""
        for directory, folders, files in os.walk(self.folder) if self.folder else ():
            folders[:] = sorted(set(folders) - {".git", "__pycache__"})
            links = (name for name in folders if Path(directory, name).is_symlink())
            yield from (Path(directory, name) for name in sorted({*files, *links} - {".git"}))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with all that the result depends on, and not with where the inventory lies."""
        left_out = {"wheels", "folder", "patches", "system_packages", "repositories"}
        checksum = sha256(self.model_dump_json(exclude=left_out, exclude_defaults=True).encode())
        for wheel in self.wheels:  # They are big, and end with the checksums of what they hold.
            with wheel.open("rb") as file:
                file.seek(max(0, wheel.stat().st_size - _WHEEL_TAIL))
                checksum.update(os.fsencode(wheel.name) + file.read())
        for patch in self.patches:
            checksum.update(patch.read_bytes())
        for path in self.folder_files():
            content = bytes(path.readlink()) if path.is_symlink() else path.read_bytes()
            checksum.update(bytes(path.relative_to(self.folder or "")) + sha256(content).digest())
        return checksum.hexdigest()

    @model_validator(mode="after")
    def _readable(self) -> "Step":
        try:
            _ = self.fingerprint
        except OSError as error:
            raise ValueError(f"{error.filename} cannot be read: {error.strerror}") from None
        return self
