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
    *("gcc", "libc6-dev", "rsync", "curl", "ca-certificates"),
)
"""In the nodes' image, where installing them is not what is measured."""


@dataclass(frozen=True)
class Bench:
    addresses: Mapping[str, str]
    settings: Mapping[str, object]
    controller: Sequence[str] = field(default_factory=lambda: network.inside(SITE))
    """The prefix that runs a command in the controller's place."""

    def with_settings(self, **settings: object) -> "Bench":
        return replace(self, settings={**self.settings, **settings})

    def halves(self) -> tuple["Bench", "Bench"]:
        nodes, half = list(self.addresses.items()), len(self.addresses) // 2
        return replace(self, addresses=dict(nodes[:half])), replace(self, addresses=dict(nodes[half:]))

    @property
    def inventory(self) -> Path:
        hosts = [(node, {"ssh_hostname": address}) for node, address in self.addresses.items()]
        path = SITE.directory / "inventory.py"
        path.write_text(f"cluster = {(hosts, dict(self.settings))!r}\n")
        return path

    def command(self, *arguments: Argument) -> Cost:
        state = f"XDG_STATE_HOME={SITE.directory}"
        return cost([*self.controller, "env", state, SCRIPTS / "cluster-setup", *arguments])

    def provision(self, *flags: str) -> Cost:
        return self.command("provision", self.inventory, "--no-smoke", "--json", *flags)

    def unchanged(self, *flags: str) -> Cost:
        done = self.provision(*flags)
        require(not changes(done), "there is nothing to change")
        return done

    def on(self, node: str, command: str, user: str = "root") -> list[str]:
        """By one login with OpenSSH's client."""
        return ssh.login(SITE, self.addresses[node], shlex.join(["sudo", "-H", "-u", user, "bash", "-ec", command]))

    def sent(self) -> int:
        """The bytes that have left the controller's place. The lab's door to package sources is there too."""
        return int(run(*network.inside(SITE), "cat", f"/sys/class/net/{network.BRIDGE}/statistics/tx_bytes"))


def changes(provisioned: Cost) -> list[tuple[str, str]]:
    return [(change["node"], change["what"]) for change in json.loads(provisioned.output)["changes"]]


@contextmanager
def lab(nodes: int, preinstall: Sequence[str] = ()) -> Iterator[Bench]:
    lifecycle.remove(SITE)
    started = Lab.up(SITE.name, nodes, preinstall=preinstall)
    try:
        os.sync()  # Or what the last lab wrote is paid for in this one.
        settings = {**started.settings(), "users": {USER: {"uid": 2000}}, "conda_installer": None}
        yield Bench(started.plan.addresses, settings)
    finally:
        started.down()
