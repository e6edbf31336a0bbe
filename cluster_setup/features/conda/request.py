"""What the inventory asks of a conda environment, and the digests that identify that request."""

import re
from dataclasses import dataclass, field, replace

from cluster_setup.core.bundle.archive import Archive
from cluster_setup.core.resources.file import digest
from cluster_setup.core.urls import without_secrets
from cluster_setup.features.conda.channels import file_name
from cluster_setup.features.conda.environment import CondaEnv
from cluster_setup.features.conda.lock_file import LockFile, Pins
from cluster_setup.features.conda.settings import CondaSettings
from cluster_setup.features.conda.state import EnvState


@dataclass(frozen=True)
class EnvRequest:
    """The lists and steps from which an environment is built."""

    packages: tuple[str, ...]
    pip: tuple[str, ...]
    channels: tuple[str, ...]
    steps: tuple[str, ...] = ()
    """The steps' fingerprints."""
    public_steps: tuple[str, ...] = ()
    """The steps' fingerprints without logins."""
    pins: Pins | None = field(default=None, hash=False)
    """The lock file's pins for these lists."""

    @classmethod
    def of(cls, name: str, env: CondaEnv, settings: CondaSettings, platform: str, lock: LockFile) -> "EnvRequest":
        request = cls(
            env.packages,
            env.pip,
            env.channels or settings.conda_channels,
            tuple(step.fingerprint for step in env.steps),
            tuple(step.public_fingerprint for step in env.steps),
        )
        return replace(request, pins=lock.entry(name, platform, request.key))

    @property
    def specs(self) -> tuple[str, ...]:
        """The packages to ask conda for."""
        return (*self.packages, *(["pip"] if self.pip or self.steps else []))

    @property
    def all_channels(self) -> tuple[str, ...]:
        """The channels, and those that packages name as CHANNEL::PACKAGE."""
        return tuple(dict.fromkeys([*self.channels, *(spec.split("::")[0] for spec in self.packages if "::" in spec)]))

    @property
    def digest(self) -> str:
        """The digest that a node records beside the environment."""
        lists = (sorted(self.packages), sorted(self.pip), (*self.channels, *self.steps))
        return digest("\n\n".join(map("\n".join, lists)))[:32]

    @property
    def key(self) -> str:
        """The digest for lock files and bundles. It reveals nothing of a password, and survives a change of one."""
        packages, pip, channels = (
            tuple(map(without_secrets, each)) for each in (self.packages, self.pip, self.channels)
        )
        return EnvRequest(packages, pip, channels, self.public_steps).digest

    @property
    def entries(self) -> frozenset[str]:
        """A digest of each package that is asked for, and one of all the rest. `extends` compares them."""
        options = [line for line in self.pip if line.startswith("-")]
        kinds = {
            "conda": self.specs,
            "pip": [line for line in self.pip if line not in options],
            "rest": ["\n".join([*self.channels, *options, *self.steps])],
        }
        return frozenset(_entry(kind, text) for kind, texts in kinds.items() for text in texts)

    def extends(self, state: EnvState) -> bool:
        """Return whether installing more into the environment would meet the request.

        Nothing is installed over what comes later in a build: steps follow pip, and pip follows conda.
        """
        if self.pins or self.steps or not (state.intact and state.entries and state.entries < self.entries):
            return False
        return not (self.added_specs(state) and any(entry.startswith("pip:") for entry in state.entries))

    def added_specs(self, state: EnvState) -> list[str]:
        """Return the packages that conda was not asked for before. Asked for the others again, it would update them."""
        return [spec for spec in self.specs if _entry("conda", spec) not in state.entries]

    def is_met(self, state: EnvState) -> bool:
        """Return whether the environment is intact, was built from these lists, and agrees with any pins."""
        if not state.intact or state.request != self.digest:
            return False
        if not self.pins:
            return True
        packages = {re.sub(r"\.(conda|tar\.bz2)$", "", file_name(pin)) for pin in self.pins.conda}
        return packages == state.packages and self.pins.allows(state.pip, state.commits)

    def pins_with(self, bundle: Archive | None, platform: str) -> Pins | None:
        """Return the pins to build from: the lock file's, else the bundle's."""
        if not self.pins and bundle and self.member(platform) in bundle:
            return Pins.model_validate_json(bundle.read(self.member(platform)))
        return self.pins

    def member(self, platform: str, pins: Pins | None = None) -> str:
        """Return the name of a bundle's member: the pins for these lists, or with `pins`, their packages."""
        return f"environments/{platform.replace(' ', '-')}/{self.key}{f'.{pins.digest}.tar' if pins else '.json'}"


def _entry(kind: str, text: str) -> str:
    return f"{kind}:{digest(text)[:12]}"
