"""Lab nodes, and the real command run against them."""

import json
import os
import shlex
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.measure import Cost, cost, require
from cluster_setup.lab import Lab, lifecycle, network, ssh
from cluster_setup.lab.host import Argument, run
from cluster_setup.lab.plan import Site

SCRIPTS = Path(sysconfig.get_path("scripts"))
SITE = Site("benchmark")
USER = "trainer"
INSTALLED = (
    *("munge", "slurmctld", "slurmd", "slurm-client", "libpmix-dev", "openmpi-bin", "libopenmpi-dev"),
    *("gcc", "libc6-dev", "rsync", "curl", "ca-certificates", "python3"),
)
"""Packages for the nodes' image, in suites that do not measure their installation."""


@dataclass(frozen=True)
class Bench:
    """Some lab nodes, with the inventory settings to provision them with."""

    addresses: Mapping[str, str]
    settings: Mapping[str, object]
    controller: Sequence[str] = field(default_factory=lambda: network.inside(SITE))
    """The prefix that runs a command as the controller, in the lab's network."""
    source: Path | None = None
    """A directory with another revision's `cluster_setup`, which is run in place of the installed one."""

    def with_settings(self, **settings: object) -> "Bench":
        return replace(self, settings={**self.settings, **settings})

    def halves(self) -> tuple["Bench", "Bench"]:
        nodes, half = list(self.addresses.items()), len(self.addresses) // 2
        return replace(self, addresses=dict(nodes[:half])), replace(self, addresses=dict(nodes[half:]))

    @property
    def inventory(self) -> Path:
        """The path of an inventory for these nodes. Each use writes it anew."""
        hosts = [(node, {"ssh_hostname": address}) for node, address in self.addresses.items()]
        path = SITE.directory / "inventory.py"
        path.write_text(f"cluster = {(hosts, dict(self.settings))!r}\n")
        return path

    def command(self, *arguments: Argument, program: Sequence[Argument] = (SCRIPTS / "cluster-setup",)) -> Cost:
        """Run and measure `cluster-setup` with these arguments."""
        variables = f"XDG_STATE_HOME={SITE.directory}", f"PYTHONPATH={self.source or ''}"
        return cost([*self.controller, "env", *variables, *program, *arguments])

    def provision(self, *flags: str) -> Cost:
        return self.command("provision", self.inventory, "--no-smoke", "--json", *flags)

    def unchanged(self, *flags: str) -> Cost:
        """Provision, and fail if that changes anything."""
        done = self.provision(*flags)
        require(not changes(done), "there is nothing to change")
        return done

    def on(self, node: str, command: str, user: str = "root") -> list[str]:
        """Return the command line that runs `command` on the node, by one login with OpenSSH's client."""
        return ssh.login(SITE, self.addresses[node], shlex.join(["sudo", "-H", "-u", user, "bash", "-ec", command]))

    def bytes_sent(self) -> int:
        """Return the bytes that the controller has sent so far. Those from the lab's proxy count too."""
        return int(run(*network.inside(SITE), "cat", f"/sys/class/net/{network.BRIDGE}/statistics/tx_bytes"))


def changes(provisioned: Cost) -> list[tuple[str, str]]:
    """Return the node and the description of each change that a run of `provision` reported."""
    return [(change["node"], change["what"]) for change in json.loads(provisioned.output)["changes"]]


@contextmanager
def lab(nodes: int, preinstall: Sequence[str] = ()) -> Iterator[Bench]:
    """Start the lab `benchmark`, and remove it afterwards."""
    lifecycle.remove(SITE)
    started = Lab.up(SITE.name, nodes, preinstall=preinstall)
    try:
        os.sync()  # Or what the last lab wrote is paid for in this one.
        settings = {**started.settings(), "users": {USER: {"uid": 2000}}, "conda_installer": None}
        yield Bench(started.plan.addresses, settings)
    finally:
        started.down()
