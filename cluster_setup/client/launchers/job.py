"""What every launcher is given, and what it offers."""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from importlib.resources import files
from os import fsencode
from typing import Literal

from cluster_setup.client.watcher.watcher import Watcher
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import Shell, Value, lines, sh, words

RANK_WRAPPER = "/etc/cluster-setup/rank"

PORTS = range(20000, 29000)
"""Jobs' ports: above those derived from Slurm's job IDs, and below torchrun's 29500 and the kernel's ephemeral ones."""
SOCKETS_ONLY = ("--set", "NCCL_IB_DISABLE=1")
"""The wrapper's options where only some nodes have RDMA. Each of NCCL's ranks chooses alone, and all must agree."""
UNSAFE = r"[^A-Za-z0-9_=+,./:-]"
"""Matches a character that a shell or a launcher might interpret."""
STOP_ON_ERRORS = sh("set -euo pipefail")
"""The first line of the scripts that users run. Unlike root's, it leaves the working directory as it is."""
LISTENING = sh("""ss -Hltn | awk '{ sub(/.*:/, "", $4); print "port", $4 }'""")
"""Prints `port N` for each TCP port that is listened on."""


@dataclass(frozen=True)
class Host:
    """A node of a job."""

    name: str
    address: str
    interface: str | None
    slots: tuple[int, ...]
    """For each of its ranks, the number of a device or a core."""

    @property
    def ranks(self) -> int:
        return len(self.slots)


@dataclass(frozen=True)
class Queue:
    """What Slurm is asked for. It chooses the nodes, so the job's hosts tell only their number and size."""

    options: tuple[str, ...]
    processors: int
    """How many a node has."""
    per_rank: int
    """How many of those a rank is to have."""
    directory: str
    """A shared directory, for a batch job's output."""
    through_mpirun: bool = False
    """Whether mpirun starts the ranks, inside the allocation."""
    interface: str | None = None
    """The name of the cluster network's interface, if all nodes that Slurm may choose agree on it."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that a launcher needs to start a job."""

    name: str
    """A random name, which no other job has."""
    title: str | None = None
    """The name that its user has given it."""
    user: str
    hosts: tuple[Host, ...]
    """If the launching node is among them, it comes first."""
    command: tuple[str, ...]
    env: str | None = None
    """The path of a conda environment or a virtualenv."""
    options: tuple[str, ...] = ()
    """Options for the rank wrapper."""
    arguments: tuple[str, ...] = ()
    """Further arguments for the launcher."""
    port: int | str | None = None
    """The job's first port, or a placeholder. It uses two more than a host has ranks. None: Slurm's job ID decides."""
    queue: Queue | None = None
    launch: Shell | None = None
    """Bash that starts the ranks from the first node of the job's allocation, in place of srun."""
    launches_from_head: bool = False
    """Whether that may run on the head instead, and so needs no step. Before 22.05, a step keeps its devices."""
    has_torchrun: bool = False
    wrapper: str = RANK_WRAPPER
    join_directory: str | None = None
    """A directory with the commands `rank` and `launcher`, which put a process in the job's cgroup."""
    around: tuple[str, ...] = ()
    """A command that each rank's wrapper runs under."""
    mpirun: str = "mpirun"
    hostfile: str | None = None
    shells: frozenset[str] = frozenset()
    """The names of the user's login shells on the hosts."""
    watcher: Watcher | None = None

    @property
    def ranks(self) -> int:
        return sum(host.ranks for host in self.hosts)

    @property
    def identity(self) -> list[str]:
        """Slurm's options for the job's name and comment, which `slurm_ids` and the head's recovery service read."""
        marks = self.watcher.policy.marks if self.watcher else []
        comment = [f"--comment={' '.join([self.name, *marks])}"] if self.title or marks else []
        return [f"--job-name={self.title or self.name}", *comment]

    @property
    def host_list(self) -> str:
        return ",".join(f"{host.name}:{host.ranks}" for host in self.hosts)

    @property
    def port_in_allocation(self) -> Shell:
        """The first port, as a shell word for use inside a Slurm allocation."""
        return words(self.port) if self.port else sh("$((10000 + SLURM_JOB_ID * 67 % 9700))")

    def join_prefix(self, role: Literal["rank", "launcher"]) -> list[str]:
        """Return the words to put before a command so that it runs in the job's cgroup."""
        return [f"{self.join_directory}/{role}"] if self.join_directory else []

    def with_options(self, *options: str) -> "Job":
        return replace(self, options=(*self.options, *options))

    def watched(self, program: Shell) -> Shell:
        """Return the bash that starts the ranks, under the job's watcher if it has one."""
        return self.watcher.around(lines(STOP_ON_ERRORS, program)) if self.watcher else program

    def rank(self, mangled: str, *options: str) -> list[str]:
        """Return one rank's command. Words that match `mangled` would not survive the launcher, so they are escaped."""
        argv = [*(("--env", self.env) if self.env else ()), *options, *self.options, "--", *self.command]
        if any(re.search(mangled, word) for word in argv):
            argv = ["--escaped", *(_escaped(word, mangled) for word in argv)]
        return [*self.join_prefix("rank"), *self.around, self.wrapper, *argv]

    def from_env(self, program: str) -> list[str]:
        """Return the command that runs a launcher's program from the job's environment."""
        return [*self.join_prefix("launcher"), self.wrapper, "--env", self.env or "", "--bare", "--", program]


@dataclass(frozen=True)
class Launcher:
    """A way to start a job's ranks, such as mpirun or srun."""

    name: str
    script: Callable[[Job], Shell]
    """Bash that starts the job from the head, as the job's user, and ends with it."""
    queues: Literal["always", "never", "if it can"] = "never"
    module: str = ""
    """The Python package that provides it, or that it is for."""
    in_env: bool = False
    """Whether its program comes from the job's environment."""
    framework: str = ""
    """If set, it can start only programs of this framework."""
    only_by_ssh: bool = False
    """Whether it starts even the ranks of its own node by SSH."""
    for_batch: Callable[[Job], Job] = lambda job: job
    """Adapts a job so that sbatch's script does what this launcher would."""

    def program(self, job: Job) -> Shell:
        """Return its script as a whole program for bash, which stops at an error."""
        return lines(STOP_ON_ERRORS, self.script(job))

    def goes_through_slurm(self, has_slurm: bool) -> bool:
        return self.queues == "always" or (self.queues == "if it can" and has_slurm)


def slurm_ids(name: str, user: str, states: Value) -> Shell:
    """Return a command that prints the IDs of the jobs in these states that have the random name."""
    return sh(
        """squeue --noheader --all --user={user} --states={states} --format='%A %j %k' |
        awk -v name={name} '$2 == name || $3 == name { print $1 }'""",
        user=user,
        states=states,
        name=name,
    )


def _escaped(word: str, mangled: str) -> str:
    """Encode a word for the rank wrapper's --escaped, so that `mangled` no longer matches it."""

    def encoded(text: str) -> str:
        return "".join(f"@{byte:02x}" for byte in fsencode(text))

    safe = re.sub(UNSAFE, lambda match: encoded(match[0]), word)
    return safe if safe != word or not re.search(mangled, word) else encoded(word[:1] or "\0") + word[1:]


def multiline_command(*groups: Sequence[str]) -> Shell:
    """Make one command of the groups of words, with each group on a line."""
    parts = filter(None, map(words, groups))
    return reduce(lambda start, more: sh("{start} \\\n    {more}", start=start, more=more), parts)


def exec_command(*groups: Sequence[str]) -> Shell:
    """Make a `multiline_command` that replaces the shell."""
    return sh("exec {command}", command=multiline_command(*groups))


def free_ports(taken: set[int], count: int) -> int:
    """Choose the first of so many free ports in a row. It is random, so that jobs which start at once differ."""
    free = [port for port in PORTS[:-count] if taken.isdisjoint(range(port, port + count))]
    if not free:
        raise ClusterSetupError(f"The nodes have no {count} free ports in a row between {PORTS[0]} and {PORTS[-1]}.")
    return secrets.choice(free)


@cache
def wrapper_files() -> dict[str, str]:
    """Return the text of each of the rank wrapper's files, by name."""
    names = ("rank", "supervise.pl", "container.sh", "ssh-to-sh", "ssh-by-srun", "sitecustomize.py")
    return {name: files(__package__).joinpath(f"node/{name}").read_text() for name in names}


def write_files(directory: str, texts: Mapping[str, str]) -> Shell:
    """Return shell text that writes each text to the file of its name. Those with `#!` become executable."""
    paths = {f"{directory}/{name}": text for name, text in texts.items()}
    return lines(
        *(sh("printf %s {text} >{path}", text=str(text), path=path) for path, text in paths.items()),
        *(words("chmod", "+x", path) for path, text in paths.items() if text.startswith("#!")),
    )
