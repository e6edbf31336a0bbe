"""What the `lab` and `demo` commands do."""

import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from typing import NoReturn

from cluster_setup.core.errors import ClusterSetupError, UsageError
from cluster_setup.core.shell import words
from cluster_setup.lab import host, lifecycle
from cluster_setup.lab.installer import conda_installer
from cluster_setup.lab.lab import Lab
from cluster_setup.lab.plan import Plan, Site


def up(name: str, plan: Plan) -> Lab:
    """Start a lab, with its inventory in place."""
    lab = Lab.start(name, plan, meanwhile=conda_installer)
    try:
        host.say(f"The lab is up. Its inventory is {lab.inventory}")
    except BaseException:
        lab.down()
        raise
    return lab


def enter(name: str, node: str | None, command: Sequence[str], user: str | None) -> NoReturn:
    """Replace this process with a shell or a command: on a node, or else on this machine in the lab's network."""
    if user and not node:
        raise UsageError("--user needs a NODE.")
    lab = Lab.open(name)
    if node:
        terminal = os.environ.get("TERM", "dumb") if sys.stdin.isatty() and sys.stdout.isatty() else None
        argv = lab.shell(node, shell_text(command), user or "root", terminal)
    else:
        argv = lab.controller(command or [os.environ.get("SHELL", "/bin/sh")])
        os.chdir(lab.directory)
        # sudo resets PATH, and `cluster-setup` has to be found in there too.
        os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    host.replace_process(argv)


def shell_text(command: Sequence[str]) -> str | None:
    """Return the command as shell text. A single word is a line of shell, pipes and all; several are quoted."""
    return command[0] if len(command) == 1 else words(command) or None


def status() -> Iterator[str]:
    """Yield the lines of `lab status`."""
    host.require_root()
    if not lifecycle.names():
        yield f"There is no lab. Start one with `{Site('default').command('up')}`."
    for name in lifecycle.names():
        try:
            lab = Lab.open(name)
        except ClusterSetupError as error:
            yield str(error)
            continue
        yield f"{name}: {lab.plan}, in {lab.directory}"
        for node in lab.nodes:
            yield f"  {node:<4}{lab.address(node):<13}{'running' if lab.is_running(node) else 'stopped'}"


def down(name: str, purge: bool) -> str:
    """Remove the lab, and with `purge` the cache. Return what to tell the user."""
    site = Site(name)
    existed = site.directory.exists()
    lifecycle.remove(site)
    if purge:
        lifecycle.purge()
    outcome = f"Removed the lab {name!r}." if existed else f"There is no lab {name!r}."
    return outcome + (" Emptied the cache." if purge else "")


def next_steps(lab: Lab, provisioned: bool) -> str:
    """Return the commands to suggest once a lab is up."""
    enter = lab.site.command("enter")
    if provisioned:
        steps = {
            f"{enter} n1 --user trainer": "a shell on the head; try sinfo, or srun -N 2 hostname",
            f"{enter} -- cluster-setup verify": "check the cluster",
        }
    else:
        steps = {
            f"{enter} -- cluster-setup provision inventory.py": "provision it",
            f"{enter} n1": "a shell on a node",
        }
    steps[lab.site.command("down")] = "remove the lab"
    width = max(map(len, steps))
    return "\nNext:\n" + "\n".join(f"  {step:<{width}}  # {purpose}" for step, purpose in steps.items())
