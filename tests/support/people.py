"""Users without sudo, who work on a node or from a laptop."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support.rig import Answer


class Person:
    """A job user. The laptop is a directory in the lab's network, with a key and an SSH configuration of its own."""

    def __init__(self, cluster, name):
        self.cluster, self.name, self.folder = cluster, name, cluster.lab.directory / f"laptop-{name}" / "project"
        laptop = self.folder.parent
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (key := laptop / "key").exists():
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        self.public_key = key.with_suffix(".pub").read_text().strip()
        known = cluster.lab.site.known_hosts
        (laptop / "config").write_text(
            f"Host lab\n HostName {cluster.lab.address('n1')}\n IdentityFile {key}\n"
            f" UserKnownHostsFile {known}\n BatchMode yes\n"
        )
        (laptop / "ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {laptop}/config "$@"\n')
        (laptop / "ssh").chmod(0o755)
        self._environment = os.environ | {"PATH": f"{laptop}:{os.environ['PATH']}", "XDG_STATE_HOME": str(laptop)}

    def argv(self, way, line):
        """`way` is laptop, inventory, or a node. `line` is the command's arguments, as typed."""
        command, *rest = shlex.split(line)
        if way in self.cluster.nodes:
            return self.cluster.lab.shell(way, f"cluster-setup {line}", self.name)
        where = ["--on", f"{self.name}@lab"] if way == "laptop" else ["-i", self.cluster.inventory, "--user", self.name]
        return self.cluster.lab.controller([sys.executable, "-m", "cluster_setup", command, *where, *rest])

    def __call__(self, line, way="laptop", status=0, typed=""):
        options = {"cwd": self.folder, "env": self._environment, "input": typed, "timeout": 600}
        done = subprocess.run(self.argv(way, line), capture_output=True, text=True, **options)
        print(f"{self.name}@{way}$ {line}\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        assert status in (None, done.returncode) and not re.search(r'File ".*/(cluster_setup|click)/', done.stderr)
        return Answer(done.returncode, done.stdout, done.stderr)

    @contextmanager
    def started(self, line, way="laptop"):
        """Yields the command's process, which leads a process group as it would in a terminal."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"cwd": self.folder, "env": self._environment, "text": True, "start_new_session": True}
        with subprocess.Popen(self.argv(way, line), **pipes, **options) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, 9)

    def submit(self, line, way="laptop"):
        return int(self(f"run --detach {line}", way).stdout)

    def job(self, job):
        (found,) = json.loads(self(f"jobs {job} --json", "n1").stdout)["jobs"]
        return found

    def log(self, job):
        """It may hold the script's tracebacks."""
        return self.cluster.sh("n1", f"cluster-setup logs {job}", self.name)

    def await_state(self, job, *states, seconds=120):
        deadline = time.monotonic() + seconds
        while (found := self.job(job))["state"] not in states:
            assert time.monotonic() < deadline and found["state"] in ("pending", "running"), found
            time.sleep(0.5)
        return found


def enrol(cluster, *names):
    """Make these the cluster's users, each with a laptop."""
    people = [Person(cluster, name) for name in names]
    cluster.settings["users"] = {
        each.name: {"uid": 2000 + number, "ssh_keys": [each.public_key]} for number, each in enumerate(people)
    }
    cluster.inventory, cluster.without_envs = (
        cluster.variant("inventory"),
        cluster.variant("without-envs", conda_envs={}),
    )
    return people


def clear_queue(cluster):
    """It first prints what Slurm makes of the jobs that are left, for the report of a test that has failed."""
    cluster.sh("n1", "squeue -o '%A %T %r %S %N'; sinfo -NO nodelist,statelong,reason:60; tail /var/log/slurm/*.log")
    cluster.sh("n1", "sinfo -h -N -t drain -o %N | sort -u | xargs -r -I @ scontrol update NodeName=@ State=RESUME")
    cluster.sh("n1", "timeout 90 sh -c 'while sinfo -h -N --dead -t idle | grep -q .; do sleep 0.2; done'")
    cluster.sh(
        "n1", "squeue -h -o %A | xargs -r scancel; timeout 90 sh -c 'while squeue -h | grep -q .; do sleep 0.2; done'"
    )
