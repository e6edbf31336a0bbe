"""The lock file: for each environment and platform, the exact packages that its lists were solved to."""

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
    """The exact contents of one environment on one platform."""

    request: str
    """The digest of the lists that were solved. With other lists, these pins do not hold."""
    conda: tuple[CondaPin, ...]
    """The conda packages, each as URL#SHA-256, without a login."""
    pip: dict[NonNegativeInt, tuple[PipPin, ...]] = {}
    """Pip's packages by step, since a step may replace an earlier one's. 0 is the environment's own `pip`."""
    commits: dict[PositiveInt, Commit] = {}
    """The git commits, by step."""

    @property
    def digest(self) -> str:
        parts = sorted(self.conda), {step: sorted(pins) for step, pins in self.pip.items()}, self.commits
        return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]

    def allows(self, pip: Collection[str], commits: Mapping[int, str]) -> bool:
        """Return whether the installed pip packages and commits agree with the pins.

        Pip's pins are constraints: they say which version a package has, and not that it is needed.
        """
        installed = dict(map(_comparable, pip))
        last = map(_comparable, self.pip[max(self.pip)] if self.pip else ())
        same_versions = all(installed.get(name, version) == version for name, version in last)
        return self.commits.items() <= commits.items() and same_versions


def pip_pin(name: str, version: object) -> str:
    return f"{re.sub(r'[-_.]+', '-', name).lower()}=={version}"


def _comparable(pin: str) -> tuple[str, str]:
    """Return a pin's name and version, normalised. An index says 2024.1.5 where a package says 2024.01.05."""
    name, _, version = pin.partition("==")
    return pip_pin(name, ""), re.sub(r"(?<!\d)0+(?=\d)", "", version.lower())


class LockFile(_Strict):
    format: Literal[1]
    environments: dict[str, dict[str, Pins]] = {}
    """The pins by environment name, then by platform."""

    def entry(self, name: str, platform: str, request: str) -> Pins | None:
        """Return the environment's pins for the platform, if they were solved from the lists with this digest."""
        pins = self.environments.get(name, {}).get(platform)
        return pins if pins and pins.request == request else None

    def with_entry(self, name: str, platform: str, pins: Pins) -> "LockFile":
        platforms = dict(sorted({**self.environments.get(name, {}), platform: pins}.items()))
        return LockFile(format=1, environments=dict(sorted({**self.environments, name: platforms}.items())))

    def write(self, path: Path) -> None:
        with replacing(path.resolve()) as file:
            file.write(self.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n")


def read_lock_file(path: Path | None) -> LockFile:
    """Read the lock file, or raise UsageError. One that does not exist yet counts as empty."""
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
    raise ValueError(f"is damaged, at {place}, or is not a lock file. Restore it, or name a new file in `lock_file`.")


def check_lock_file(path: Path | None) -> None:
    """Raise UsageError if the lock file cannot be read, or its directory does not exist."""
    read_lock_file(path)
    if path and not path.parent.is_dir():
        raise UsageError(f"lock_file: there is no directory {path.parent}")
