"""One way to break a cluster, and the whole course of it: break, diagnose, fix as printed, and verify again."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    script: str
    says: str
    """A pattern that the finding's cause or evidence must hold."""
    on: str = "n2"
    """The nodes to break, separated by spaces."""
    blames: str = ""
    """If not those."""
    flags: tuple[str, ...] = ("--quick",)
    with_envs: bool = False
    """Whether to look at conda environments, which doubles the time."""
    tidy: str = ""
    """What is left to undo once the fault is fixed."""
    by_hand: str = ""
    """For a fix that is printed in words: that, as a command."""


def run_course(cluster, fault):
    nodes = fault.on.split()
    inventory = cluster.inventory if fault.with_envs else None
    try:
        for node in nodes:
            cluster.sh(node, fault.script)
        errors = cluster.verify(*fault.flags, inventory=inventory, status=1).errors
        for error in errors:
            cluster.follow(error["fix"])
        assert [error["nodes"] for error in errors] == [(fault.blames or fault.on).split()]
        assert re.search(fault.says, f"{errors[0]['cause']}\n{errors[0]['evidence']}", re.DOTALL)
        assert bool(errors[0]["commands"]) != bool(fault.by_hand)
        if fault.by_hand:
            cluster.sh(nodes[0], fault.by_hand)
        assert cluster.verify(*fault.flags, inventory=inventory).errors == []
    except AssertionError:
        cluster.provision("--no-smoke", status=None)  # So that the next test starts afresh, if that can be had.
        raise
    finally:
        for node in nodes if fault.tidy else ():
            cluster.sh(node, fault.tidy, status=None)
