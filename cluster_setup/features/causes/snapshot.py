"""A node's state as a list of items, which can be compared with another node's or with an earlier one."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cluster_setup.core.diagnosis.check_run import CheckRun
from cluster_setup.core.remote import Outcome, Script
from cluster_setup.core.shell import Shell, keep_going, lines, sh, sh_file
from cluster_setup.features.slurm.check_scheduling import ask_in_steps
from cluster_setup.features.ssh import routes

FILE_KINDS = ("file", "installed", "home")
SYSTEM_KINDS = (
    *("file", "attribute", "package", "kernel", "module", "sysctl", "mount", "cgroup", "link", "route", "firewall"),
    *("listener", "unit", "process", "daemon", "library"),
)
HOME_KINDS, LOGIN_KINDS = ("home",), ("variable", "limit")
"""The only kinds of item that are taken from the job user's own processes, which could forge others."""

_FILES = sh_file(__name__, "files.sh")
_PUBLIC_VARIABLES = (
    "((OMPI|OPAL|PMIX|PRTE|GLOO|NCCL|HCCL|UCX|FI|LD|CONDA|CUDA|HIP|ASCEND|OMP|MKL|SLURM|SRUN|SBATCH|LC)_|PYTHON)"
    "[A-Za-z0-9_]*"
    "|PATH|TMPDIR|HOME|SHELL|LANG|TZ|BASH_ENV|MASTER_ADDR|MASTER_PORT|XDG_RUNTIME_DIR"
)
_LOGIN = sh_file(__name__, "login.sh", public=_PUBLIC_VARIABLES, limits=routes.LIMITS)
_OF_ONE_STEP = re.compile(r"SLURM|SRUN|PMIX?_|HOSTNAME$|CLUSTER_SETUP_ADDRESS$")


class Key(NamedTuple):
    kind: str
    name: str


@dataclass
class Snapshot:
    values: dict[Key, str] = field(default_factory=dict)
    times: dict[Key, int] = field(default_factory=dict)
    """When each file or package last changed."""
    kinds: set[str] = field(default_factory=set)
    """The kinds that were looked at. Only of those is it known that an item is missing."""

    def add(self, output: str, kinds: Collection[str]) -> None:
        """Read a script's lines. Those of other kinds are passed over."""
        for kind, name, value, *rest in (cells for line in output.split("\n") if len(cells := line.split("\t")) > 2):
            if kind in kinds and (kind not in FILE_KINDS or re.match(r"[0-7]+ \S+ \w( \S|$)", value)):
                self.kinds.update(kinds)
                self.values[Key(kind, name)] = value
                if rest and rest[0].isdecimal():
                    self.times[Key(kind, name)] = int(rest[0])


def complete_output(outcome: Outcome) -> str:
    """Return a script's output, or nothing if it was cut short. The items after the cut would seem to be missing."""
    return outcome.stdout if outcome.ok else ""


def system_script(run: CheckRun, node: str) -> Shell:
    ask = sh_file(__name__, "system.sh", packages=run.facts[node].distro.manager.versions())
    return _quietly(lines(_FILES, ask))


def take_as_job_user(run: CheckRun, nodes: Sequence[str]) -> dict[str, Snapshot]:
    """Return what the job user has on each node: at home, and in a login like a rank's."""
    nodes = [node for node in nodes if node in run.with_job_user]
    found = {node: Snapshot() for node in nodes}
    home = Script(_quietly(lines(_FILES, sh_file(__name__, "home.sh"))), 10, run.user)
    for node, outcome in run.ask(home, nodes).items():
        found[node].add(complete_output(outcome), HOME_KINDS)
    for node, outcome in routes.ask_in_logins(run, lambda _: _LOGIN, nodes, 10).items():
        found[node].add(complete_output(outcome), LOGIN_KINDS)
    return found


def take(run: CheckRun, nodes: Sequence[str]) -> dict[str, Snapshot]:
    """Return each node's snapshot: its system, and what the job user has at home, in a login and in a Slurm step."""
    found = take_as_job_user(run, nodes)
    for node, outcome in run.ask(lambda node: Script(system_script(run, node), 30), nodes).items():
        found.setdefault(node, Snapshot()).add(complete_output(outcome), SYSTEM_KINDS)
    for node, outcome in ask_in_steps(run, _LOGIN, set(nodes).intersection(run.with_job_user)).items():
        found.setdefault(node, Snapshot()).add(_as_steps(complete_output(outcome)), ["step"])
    return found


def _as_steps(items: str) -> str:
    """Give a Slurm step's items the kind `step`. Prologs and plugins can make them differ from a login's."""
    rows = (line.split("\t", 1) for line in items.split("\n") if "\t" in line)
    return "\n".join(f"step\t{kind} {rest}" for kind, rest in rows if not _OF_ONE_STEP.match(rest.split("\t")[0]))


def changed_software_script(trees: Iterable[str], since: int) -> Script:
    """Return a script that prints the paths in these trees that have changed, the newest first.

    Python's bytecode comes last, since one import by root can write hundreds of files. Conda's cache of packages
    is left out: it changes on the node that builds an environment, and no job reads it.
    """
    text = sh(
        r"""find {trees} -xdev -name pkgs -prune -o -newerct @{since} ! -name __pycache__ \
            \( -name '*.pyc' -printf '0 %p\n' -o -printf '%C@ %p\n' \) |
            sort -rn | cut -d ' ' -f 2- | sed -n 1,60p""",
        trees=trees,
        since=since,
    )
    return Script(_quietly(text), 30)


def software_script(paths: Sequence[str]) -> Script:
    """Return a script that prints an item for each of the paths, and for what is directly in those that are folders."""
    folders = sh(r"find {paths} -mindepth 1 -maxdepth 1 -printf 'installed\t%p\t%m %u:%g %y\t0\n'", paths=paths)
    return Script(_quietly(lines(_FILES, folders, sh("files installed {paths} -maxdepth 0", paths=paths))), 30)


def _quietly(text: Shell) -> Shell:
    return sh("{text} 2>/dev/null || true", text=keep_going(text))
