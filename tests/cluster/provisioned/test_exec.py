"""`exec` on real nodes."""

import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import jobs

DETACHED = "setsid --fork env -i sleep 4321"


@contextmanager
def started(cluster, *arguments, **options):
    argv = cluster.lab.controller([sys.executable, "-m", "cluster_setup", "exec", "-i", cluster.inventory, *arguments])
    with subprocess.Popen(argv, env=cluster.environment(), **{"stdout": subprocess.PIPE, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


def execute(cluster, *arguments, **more):
    return cluster.command("exec", "-i", cluster.inventory, *arguments, **more)


def test_equal_answers_are_shown_once_and_the_commonest_first(cluster):
    said = execute(
        cluster, "--user", "trainer", "id -un; [ $(uname -n) != n1 ] || { printf odd >&2; exit 3; }", status=1
    )
    assert said.stdout == "n2, n3:\ntrainer\n\nn1 (status 3):\ntrainer\nodd\n"


def test_bytes_that_are_not_utf8_pass_unchanged(cluster):
    with started(cluster, r"printf '\321\265\301\267 \377\n'") as process:
        assert process.communicate()[0] == b"n[1-3]:\n\321\265\301\267 \377\n"


def test_a_large_output_is_not_held_in_memory(cluster):
    size, last = 160_000_000, 4_000_000
    with started(cluster, "--limit", "n1", f"yes | head -c {size}") as process:
        assert process.stdout.readline() == b"n1:\n"
        assert all(process.stdout.read(last) == b"y\n" * (last // 2) for _ in range(size // last - 1))
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
        assert (len(process.stdout.read()), process.wait()) == (last, 0)
    assert int(peak[1]) * 1024 < size


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_the_command_and_its_children_end_with_us(cluster, how):
    endless = f"{DETACHED}; while echo more; do sleep 0.01; done"
    with started(cluster, "--limit", "n1,n2", "--timeout", "600", endless) as process:
        while not all(cluster.sh(node, "pgrep -xf 'sleep 4321'; :") for node in ("n1", "n2")):
            assert process.poll() is None
            time.sleep(0.2)
        process.send_signal(how)
        assert process.wait(60) == (1 if how == signal.SIGINT else -how)
    jobs.assert_soon_gone(cluster, 0 if how == signal.SIGINT else 30)


def test_the_time_limit_ends_its_children_too(cluster):
    said = execute(cluster, "--limit", "n2", "--timeout", "2", f"{DETACHED}; echo so far; sleep 4321", status=1)
    assert said.stdout == "n2 (timed out):\nso far\n" and jobs.leftovers(cluster) == []


def test_a_daemon_that_it_starts_lives_on(cluster):
    pid = execute(cluster, "--limit", "n2", "sleep 4321 & echo $!").stdout.split()[1]
    assert "cluster-setup" not in cluster.sh("n2", f"cat /proc/{pid}/cgroup && kill {pid}")
    jobs.assert_soon_gone(cluster)


def test_a_user_who_does_not_exist_is_named(cluster):
    said = execute(cluster, "--limit", "n2", "--user", "nemo", "true", status=1).stdout
    assert said.startswith("n2 (status 1):\n") and "nemo does not exist" in said


def test_a_users_profile_cannot_have_root_kill_another_process(cluster):
    slurmd = cluster.sh("n2", "systemctl show --value --property=MainPID slurmd")
    trap = f"echo 'echo {slurmd} >&3; read _ <&4; exit 124' >~trainer/.bash_profile"
    with cluster.broken("n2", trap, undo="rm ~trainer/.bash_profile"):
        execute(cluster, "--user", "trainer", "--limit", "n2", "true", status=1)
    assert cluster.sh("n2", "systemctl show --value --property=MainPID slurmd") == slurmd
