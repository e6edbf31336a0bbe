"""What every launcher is given."""

from dataclasses import dataclass
from importlib.resources import files
from shlex import join, quote

from cluster_setup.survey.paths import ENV_SH


@dataclass(frozen=True)
class Job:
    name: str
    hosts: tuple[str, ...]
    """If the launching node is among them, it comes first."""
    command: tuple[str, ...]
    directory: str
    seconds: int
    per_host: int = 1
    gres: str = ""
    """What Slurm is to allocate on each."""


def rank_wrapper() -> str:
    return files(__package__).joinpath("rank.sh").read_text()


def as_login(user: str, argv: list[str]) -> str:
    """Root's shell text that runs a command with the user's groups, limits and profile."""
    command = f"[ ! -r {ENV_SH} ] || . {ENV_SH}; exec {join(argv)}"
    return f"runuser --login {quote(user)} --shell /bin/bash --command {quote(command)}"
