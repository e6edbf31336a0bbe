"""A job under the real watcher and the real py-spy, on this machine and without Slurm."""

import os
import subprocess
import sysconfig

import pytest

from cluster_setup.client.launchers import wrapper_files
from cluster_setup.client.watcher import watcher
from cluster_setup.client.watcher.directory import Directory
from cluster_setup.client.watcher.policy import Policy
from cluster_setup.core.shell import words

SCRIPTS = sysconfig.get_path("scripts")


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """Runs a command in tmp_path as each of the launcher's ranks. Returns the process, and the job's incidents."""
    tool, directory = f"{SCRIPTS}/cluster-setup", tmp_path / "watch"
    for name, text in wrapper_files().items():
        (tmp_path / name).write_text(text.replace(watcher.PROGRAM, tool))
    monkeypatch.setattr(watcher, "PROGRAM", tool)
    directory.mkdir()

    def run(*command, launcher=(), ranks=1, variables=(), **policy):
        rank = words(launcher, "bash", tmp_path / "rank", "--watch", directory, "--dir", tmp_path, command)
        job = watcher.Watcher(directory=str(directory), policy=Policy(**policy), ranks=ranks, workplace=str(tmp_path))
        environment = dict(variables) | {"PATH": f"{SCRIPTS}:{os.environ['PATH']}"}
        done = subprocess.run(
            ["timeout", "240", "bash", "-euc", job.around(rank)], env=environment, capture_output=True, text=True
        )
        print(done.stdout, done.stderr)
        return done, Directory(str(directory)).history().incidents

    return run
