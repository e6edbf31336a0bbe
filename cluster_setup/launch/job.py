"""What every launcher is given, and what it offers."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from os import fsencode
from shlex import join
from typing import Literal

from cluster_setup import shell
from cluster_setup.shell import Shell, sh, words
from cluster_setup.survey import Survey
from cluster_setup.survey.paths import ENV_SH, RANK_WRAPPER

PORTS = range(20000, 29000)
"""Above those that come from Slurm's job IDs, and below torchrun's 29500 and those that the kernel hands out."""
SOCKETS_ONLY = ("--set", "NCCL_IB_DISABLE=1")
"""The wrapper's options where only some nodes have RDMA. Each of NCCL's ranks chooses alone, and all must agree."""
UNSAFE = r"[^A-Za-z0-9_=+,./:-]"


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    interface: str | None
    slots: tuple[int, ...]
    """For each of its ranks, the number of a device or a core."""

    @classmethod
    def of(cls, survey: Survey, node: str, slots: tuple[int, ...]) -> "Host":
        return cls(survey.cluster.by_name[node].label, survey.addresses[node], survey.facts[node].interface, slots)

    @property
    def ranks(self) -> int:
        return len(self.slots)


@dataclass(frozen=True)
class Queue:
    """What Slurm is asked for. It chooses the nodes, so the job's hosts tell only their number and size."""

    options: tuple[str, ...]
    processors: int
    """Of a node."""
    per_rank: int
    """How many of those a rank is to have."""
    directory: str
    """A shared one, for a batch job's output."""
    through_mpirun: bool = False
    """Whether mpirun starts the ranks, inside the allocation."""


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    user: str
    hosts: tuple[Host, ...]
    """If the launching node is among them, it comes first."""
    command: tuple[str, ...]
    env: str | None = None
    """The path of a conda environment."""
    options: tuple[str, ...] = ()
    """The rank wrapper's."""
    arguments: tuple[str, ...] = ()
    """The launcher's."""
    port: int | None = None
    """The first of as many as a host has ranks, and two more. Without one, Slurm's job ID decides."""
    queue: Queue | None = None
    has_torchrun: bool = False
    wrapper: str = RANK_WRAPPER
    mark: tuple[str, ...] = ()
    """A command before the wrapper, by which the job's processes are known. SSH would not pass on a variable."""
    around: tuple[str, ...] = ()
    """A command that each rank's wrapper runs under."""
    mpirun: str = "mpirun"
    hostfile: str | None = None

    @property
    def ranks(self) -> int:
        return sum(host.ranks for host in self.hosts)

    @property
    def host_list(self) -> str:
        return ",".join(f"{host.name}:{host.ranks}" for host in self.hosts)

    @property
    def port_or_slurms(self) -> str:
        """Shell text, for inside an allocation."""
        return str(self.port or "$((10000 + SLURM_JOB_ID * 67 % 9700))")

    def with_options(self, *options: str) -> "Job":
        return replace(self, options=(*self.options, *options))

    def rank(self, mangled: str, *options: str) -> list[str]:
        """One rank's command. Words in which the pattern `mangled` is found would not get through the launcher."""
        words = [*(("--env", self.env) if self.env else ()), *options, *self.options, "--", *self.command]
        if any(re.search(mangled, word) for word in words):
            words = ["--escaped", *(_escaped(word, mangled) for word in words)]
        return [*self.mark, *self.around, self.wrapper, *words]

    def from_env(self, program: str) -> list[str]:
        """A launcher that the environment holds."""
        return [*self.mark, self.wrapper, "--env", self.env or "", "--bare", "--", program]


@dataclass(frozen=True)
class Launcher:
    name: str
    script: Callable[[Job], str]
    """Bash that starts the job from the head, as the job's user, and ends with it."""
    queues: Literal["always", "never", "if it can"] = "never"
    module: str = ""
    """The Python package that brings it, or that it is for."""
    in_env: bool = False
    """Whether its program comes from the job's environment."""
    framework: str = ""
    """The only one whose programs it can start, if it cannot start any program."""
    for_batch: Callable[[Job], Job] = lambda job: job
    """The job for which sbatch's script does what this launcher would."""

    def goes_through_slurm(self, has_slurm: bool) -> bool:
        return self.queues == "always" or (self.queues == "if it can" and has_slurm)


def _escaped(word: str, mangled: str) -> str:
    def encoded(text: str) -> str:
        return "".join(f"@{byte:02x}" for byte in fsencode(text))

    safe = re.sub(UNSAFE, lambda match: encoded(match[0]), word)
    return safe if safe != word or not re.search(mangled, word) else encoded(word[:1] or "\0") + word[1:]


def lines(*groups: Sequence[str] | str) -> str:
    """A command, with each group of words on a line. A string is shell text already."""
    return " \\\n    ".join(group if isinstance(group, str) else join(group) for group in groups if group) + "\n"


@cache
def wrapper_files() -> dict[str, str]:
    names = ("rank", "supervise.pl", "container.sh")
    return {name: files(__package__).joinpath(f"node/{name}").read_text() for name in names}


def write_files(directory: str, texts: Mapping[str, str]) -> Shell:
    """Write each text to the file of its name. Those that begin with `#!` become programs."""
    paths = {f"{directory}/{name}": text for name, text in texts.items()}
    return shell.lines(
        *(sh("printf %s {text} >{path}", text=str(text), path=path) for path, text in paths.items()),
        *(words("chmod", "+x", path) for path, text in paths.items() if text.startswith("#!")),
    )


def as_login(user: str, argv: Sequence[str], first: Shell | None = None) -> Shell:
    """Run a command from root's script with the user's groups, limits and profile.

    A script in `argv` must be `.quoted`. `first` runs in the process that then becomes the command.
    """
    profile = sh("[ ! -r {path} ] || . {path}", path=ENV_SH)
    command = shell.lines(profile, first or sh(""), sh("exec {argv}", argv=argv))
    return words("runuser", "--login", user, "--shell", "/bin/bash", "--command", command.quoted)
