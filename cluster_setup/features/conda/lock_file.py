"""The lock file: for each environment and kind of node, exactly what one list of packages came to."""

import json
import re
from collections.abc import Collection, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, StringConstraints, ValidationError

from cluster_setup.core.errors import UsageError
from cluster_setup.core.whole_file import replacing

FORMAT = 1

_FILE_NAME = r"\w([\w.+!=-]|%2[1Bb])*\.(conda|tar\.bz2)"
CondaPin = Annotated[
    str, StringConstraints(pattern=rf"^(https?|file)://[\w.~:/@+=%\[\]-]+/{_FILE_NAME}#[0-9a-f]{{64}}$")
]
PipPin = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*==\w[\w.+!]*$")]
Commit = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Pins(_Strict):
    request: str
    """The digest of the lists that were solved. With other lists, these pins do not hold."""
    conda: tuple[CondaPin, ...]
    """Each as URL#SHA-256, without a login."""
    pip: dict[NonNegativeInt, tuple[PipPin, ...]] = {}
    """By step, since a step may replace what an earlier one installed. 0 is the environment's own `pip`."""
    commits: dict[PositiveInt, Commit] = {}
    """By step."""

    @property
    def digest(self) -> str:
        parts = sorted(self.conda), {step: sorted(pins) for step, pins in self.pip.items()}, self.commits
        return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]

    def allows(self, pip: Collection[str], commits: Mapping[int, str]) -> bool:
        """Pip's pins are constraints: they say which version a package has, and not that it is needed."""
        installed = dict(map(_comparable, pip))
        last = map(_comparable, self.pip[max(self.pip)] if self.pip else ())
        return self.commits.items() <= commits.items() and all(installed.get(name, it) == it for name, it in last)


def pip_pin(name: str, version: object) -> str:
    return f"{re.sub(r'[-_.]+', '-', name).lower()}=={version}"


def _comparable(pin: str) -> tuple[str, str]:
    """An index says 2024.1.5 of a package that calls itself 2024.01.05."""
    name, _, version = pin.partition("==")
    return pip_pin(name, ""), re.sub(r"(?<!\d)0+(?=\d)", "", version.lower())


class LockFile(_Strict):
    format: Literal[1]
    environments: dict[str, dict[str, Pins]] = {}
    """By name, then by platform."""

    def entry(self, name: str, platform: str, request: str) -> Pins | None:
        pins = self.environments.get(name, {}).get(platform)
        return pins if pins and pins.request == request else None

    def with_entry(self, name: str, platform: str, pins: Pins) -> "LockFile":
        platforms = dict(sorted({**self.environments.get(name, {}), platform: pins}.items()))
        return LockFile(format=1, environments=dict(sorted({**self.environments, name: platforms}.items())))

    def write(self, path: Path) -> None:
        with replacing(path.resolve()) as file:
            file.write(self.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n")


def read_lock_file(path: Path | None) -> LockFile:
    """One that has yet to be written pins nothing."""
    try:
        return _parse(path.read_bytes()) if path else LockFile(format=1)
    except FileNotFoundError:
        return LockFile(format=1)
    except OSError as error:
        raise UsageError(f"lock_file: {path} cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"lock_file: {path} {error}") from None


def _parse(content: bytes) -> LockFile:
    if not content.strip():
        raise ValueError("is empty. Restore it, or delete it to have `provision` pin what is installed.")
    try:
        document = json.loads(content)
        version = document.get("format") if isinstance(document, dict) else None
        if not (isinstance(version, int) and version > FORMAT):
            return LockFile.model_validate(document)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}"
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"])) or "line 1"
    except (ValueError, RecursionError):
        place = "line 1"
    else:
        raise ValueError(f"has format {version}, which needs a newer cluster-setup.")
    raise ValueError(f"is damaged, at {place}, or is no lock file. Restore it, or name a new file in `lock_file`.")


def check_lock_file(path: Path | None) -> None:
    """Raise UsageError if it cannot be used."""
    read_lock_file(path)
    if path and not path.parent.is_dir():
        raise UsageError(f"lock_file: there is no directory {path.parent}")
