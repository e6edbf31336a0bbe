"""What keeps a lab's processes running, and known."""

import os
from pathlib import Path

import pytest

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import sh_file
from cluster_setup.lab import containers, host, plan
from cluster_setup.lab.daemons import Daemon


@pytest.mark.skipif(os.geteuid() != 0, reason="a /run of its own needs root")
def test_a_node_that_reboots_is_started_again_in_its_cgroups(tmp_path):
    cgroups = [tmp_path / "one tree", tmp_path / "other"]
    node = 'cat "$0"/*/cgroup.procs | grep -cx $$ >>"$0/boots"; [ -e /run/booted ] || { touch /run/booted; exit 133; }'
    supervise = sh_file(containers.__name__, "supervise.sh", cgroups=cgroups)
    host.run("unshare", "--mount", *host.script(supervise, "sh", "-c", node, tmp_path))
    assert (tmp_path / "boots").read_text() == "2\n2\n"


def test_a_daemon_that_cannot_be_recorded_is_ended(tmp_path, monkeypatch):
    def fingerprint(pid):
        started.append(pid)
        return "any"

    started = []
    monkeypatch.setattr(plan, "LABS", tmp_path)
    monkeypatch.setattr("cluster_setup.lab.daemons._fingerprint", fingerprint)
    daemon = Daemon(plan.Site("full"), "proxy")
    daemon.pid_file.parent.mkdir(parents=True)
    daemon.pid_file.symlink_to("/dev/full")
    with pytest.raises(ClusterSetupError, match=f"{daemon.pid_file} could not be written: No space left"):
        daemon.start("sleep", "60")
    assert host.wait_until(lambda: not Path(f"/proc/{started[0]}/exe").exists(), 10)
