"""A lab, and the real command run against it."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from cluster_setup.core.ranges import expand
from cluster_setup.lab import Lab, proxy
from cluster_setup.lab.daemons import Daemon
from cluster_setup.lab.installer import conda_installer

ROOT = Path(__file__).parents[2]
TORCH = {"train": {"packages": ["python=3.11", "pytorch-cpu", "numpy"]}}
_SUMMARIES = ("update /etc/cluster-setup/cluster.json", "update /etc/profile.d/cluster-setup-greeting.sh")
_RECORDING = ROOT / "tests/support/recording.py"

# Installing under emulation takes five minutes, so these come with the VMs' image. Containers do install.
VM_PACKAGES = (
    *("nfs-kernel-server", "acl", "chrony", "munge", "slurmctld", "slurmd", "slurm-client", "libpmix-dev"),
    *("openmpi-bin", "libopenmpi-dev", "gcc", "libc6-dev", "rsync", "curl", "ca-certificates", "ufw"),
)


@dataclass
class Answer:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def errors(self):
        return [finding for finding in self.json["findings"] if finding["severity"] == "error"]

    @property
    def blamed(self):
        return [(finding["id"], finding["nodes"]) for finding in self.errors]

    @property
    def changes(self):
        """The users' summaries of the cluster follow from other changes, so they are listed only if there is none."""
        listed = [(change["node"], change["what"]) for change in self.json["changes"]]
        return [(node, what) for node, what in listed if what not in _SUMMARIES] or listed

    def __repr__(self):
        return f"exit status {self.status}"


class Rig:
    def __init__(self, lab, settings):
        self.lab, self.nodes = lab, lab.nodes
        self.settings = {**lab.settings(), "users": {"trainer": {"uid": 2000}}, "conda_installer": None, **settings}
        self.inventory = self.variant("inventory")
        self.without_envs = self.variant("without-envs", conda_envs={})
        self.has_variant = False  # Whether the last `provision` was of another inventory.

    def variant(self, name="variant", hosts=None, **settings):
        """Write an inventory that differs in these settings. `hosts` maps node names to their own."""
        hosts = {node: {} for node in self.nodes} if hosts is None else hosts
        entries = [(node, {"ssh_hostname": self.lab.plan.addresses.get(node), **own}) for node, own in hosts.items()]
        path = self.lab.directory / f"{name}.py"
        path.write_text(f"cluster = {(entries, self.settings | settings)!r}\n")
        return path

    def environment(self):
        return os.environ | {"XDG_STATE_HOME": str(self.lab.directory)}

    def controller(self, *argv, env=None, status=0):
        environment = self.environment() | (env or {})
        return _run(self.lab.controller(argv), status, cwd=self.lab.directory, env=environment)

    def command(self, *arguments, **options):
        if arguments[:1] == ("provision",) and "--dry-run" not in arguments:
            self.has_variant = self.inventory not in arguments
        answer = self.controller(sys.executable, _RECORDING, *arguments, **options)
        assert not re.search(r'(?m)^  File ".*/(cluster_setup|gevent)/', answer.stderr)
        return answer

    def pyinfra(self, deploy, inventory=None, **options):
        """Run a deploy under the stock `pyinfra` command."""
        return self.controller(sys.executable, "-m", "pyinfra", "-y", inventory or self.inventory, deploy, **options)

    def provision(self, *flags, inventory=None, **options):
        return self.command("provision", inventory or self.inventory, "--json", *flags, **options)

    def converge(self, inventory=None, *flags, **options):
        """Provision without the smoke job, and prove that a second run has nothing to do."""
        first = self.provision("--no-smoke", *flags, inventory=inventory, **options)
        assert self.provision("--no-smoke", *flags, inventory=inventory, **options).changes == []
        return first

    def restore_summaries(self):
        """The users' summaries of the cluster follow any variant, even the one that a printed fix provisions."""
        if self.has_variant:
            self.provision("--no-smoke", "--only", "tools")

    def verify(self, *flags, inventory=None, **options):
        """Importing a framework takes most of the time, so environments are left out unless asked for."""
        return self.command("verify", inventory or self.without_envs, "--json", *flags, **options)

    def follow(self, fix):
        """Run the commands of a fix as they are printed, and return how many there were."""
        steps = re.findall(r"(?m)^(?:On (.*?), as root|Run): (.*)", fix)
        for nodes, command in steps:
            for node in (name for pattern in nodes.split(", ") if pattern for name in expand(pattern)):
                self.sh(node, command)
            if command.startswith("cluster-setup "):
                self.command(*shlex.split(command)[1:], "--no-smoke")
            elif not nodes:
                self.controller("sh", "-c", command)
        return len(steps)

    def sh(self, node, command, user="root", status=0):
        return _run(self.lab.shell(node, command, user), status).stdout.strip()

    def everywhere(self, command, **options):
        return [self.sh(node, command, **options) for node in self.nodes]

    def stop_proxy(self):
        """Cut the lab off for good: afterwards nothing in it reaches anything outside."""
        Daemon(self.lab.site, proxy.INNER_RELAY).stop()

    def outside(self, *arguments, status=0, cwd=None):
        """The command on a connected machine, which has no route to the nodes."""
        argv = [sys.executable, "-m", "cluster_setup", *map(str, arguments)]
        return _run(argv, status, cwd=cwd or self.lab.directory)

    @contextmanager
    def broken(self, node, fault, undo):
        self.sh(node, fault)
        try:
            yield
        finally:
            self.sh(node, undo)


def _run(argv, status, **options):
    """`status=None` accepts any."""
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=3000, **options)
    print(f"$ {argv[-4:]}\n{done.stderr[-6000:] or done.stdout[-6000:]}")
    assert status in (None, done.returncode)
    return Answer(done.returncode, done.stdout, done.stderr)


def with_torch():
    return {"conda_installer": str(conda_installer()), "conda_envs": TORCH}


@contextmanager
def rig(name, settings=dict, **plan):
    if os.geteuid() != 0:
        pytest.skip("a lab needs root")
    if running := os.environ.get("TEST_LAB"):
        yield Rig(Lab.open(running), settings())
        return
    name = f"test-{name}"
    subprocess.run([sys.executable, "-m", "cluster_setup", "lab", "down", "--name", name], check=True)
    lab = Lab.up(name, **plan)
    try:
        cluster = Rig(lab, settings())
        # Jobs such as apt-daily write files at a random time of day, and a test would put those down to us.
        cluster.everywhere("systemctl stop '*.timer'")
        yield cluster
    finally:
        lab.down()
