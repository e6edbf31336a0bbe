"""What the tests of `run` share."""

import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.support.rig import ROOT

EXAMPLES = ROOT / "examples"
ODD = [
    *("two words", "", "it's", '"so"', "$HOME", "${local_rank}", "$$", "`id`", "a;b", "*", "back\\slash", "100%n"),
    *(":", "--", "-mca", "--mca", "--no", "--master", "--help", "a@41", "{rank}", "line\nbreak", "训练", " "),
]
# Each rank prints its arguments as one word of hexadecimal digits.
ECHO = ["sh", "-c", """echo "args=$(printf '%s\\0' "$@" | od -An -v -tx1 | tr -d ' \\n')" """, "sh"]
NUMBERS = ["sh", "-c", 'echo "is $RANK $LOCAL_RANK $WORLD_SIZE $(uname -n) $MASTER_ADDR:$MASTER_PORT"']
# Two sleeps leave the rank's session and its environment, and one its parent too. The stubborn kind ignores SIGTERM.
_SLEEPER = "setsid env -i sleep 4321 & setsid --fork env -i sleep 4321; echo started; sleep 4321"
_UNTIL_GO = "touch began; until [ -e go ]; do sleep 0.2; done"
SLEEPERS = {"plain": ["sh", "-c", _SLEEPER], "stubborn": ["sh", "-c", f"trap '' TERM; {_SLEEPER}"]}


def words(cluster, options, command, inventory=None):
    return ["run", "-i", str(inventory or cluster.inventory), *shlex.split(options), "--", *command]


def run(cluster, options, *command, inventory=None, **more):
    return cluster.command(*words(cluster, options, command, inventory), **more)


@contextmanager
def running(cluster, options, *command, ranks=2, inventory=None):
    """Yields the command's process, once that many ranks have printed `started`."""
    argv = cluster.lab.controller([sys.executable, "-m", "cluster_setup", *words(cluster, options, command, inventory)])
    environment = os.environ | {"XDG_STATE_HOME": str(cluster.lab.directory)}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            while ranks:
                line = process.stdout.readline()
                assert line, process.stderr.read()
                ranks -= line.endswith("started\n")
            yield process
        finally:
            process.kill()


@contextmanager
def slurm_job(cluster, node, first="true", last="true"):
    """Yields its ID. It must still be running afterwards, and then end well."""
    script = f"#!/bin/bash\\nset -e; {first}; {_UNTIL_GO}; {last}; touch ended"
    start = f"cd /srv/share; rm -f began go ended; printf '{script}' | sbatch --parsable -w {node} -o /dev/null"
    id = cluster.sh("n1", f"{start}; timeout 60 sh -c 'until [ -e began ]; do sleep 0.2; done'", "trainer")
    try:
        yield id
    finally:
        finish = "touch go; timeout 90 sh -c 'while squeue -h | grep -q .; do sleep 0.5; done'; rm began go ended"
        assert cluster.sh("n1", f"cd /srv/share; squeue -h -o %T; {finish}", "trainer") == "RUNNING"


def assert_trained(output, nodes=("n1", "n2"), per_node=1):
    lines = re.findall(r"rank (\d+) of (\d+) on (\w+): loss (\S+) -> (\S+), weights (\S+)", output)
    size = len(nodes) * per_node
    assert sorted((int(line[0]), int(line[1])) for line in lines) == [(rank, size) for rank in range(size)]
    assert sorted(line[2] for line in lines) == sorted([*nodes] * per_node)
    assert all(float(line[4]) < float(line[3]) / 2 for line in lines)
    assert len({line[5] for line in lines}) == 1


def assert_arguments_arrive(cluster, options, **more):
    said = run(cluster, f"--hosts n1,n2 --per-node 1 {options}", *ECHO, *ODD, **more).stdout
    received = [bytes.fromhex(each).decode().split("\0")[:-1] for each in re.findall(r"args=(\w+)", said)]
    assert received == [ODD, ODD]


def assert_ranks_are_numbered(cluster, options, **more):
    said = run(cluster, f"--hosts n1,n2 --per-node 2 {options}", *NUMBERS, **more).stdout
    ranks = sorted(re.findall(r"is (\d) (\d) (\d) (\w+) (\S+:\d+)", said))
    assert [" ".join(rank[:4]) for rank in ranks] == ["0 0 4 n1", "1 1 4 n1", "2 0 4 n2", "3 1 4 n2"]
    assert len({rank[4] for rank in ranks}) == 1 and ranks[0][4].split(":")[0] in ("n1", "198.18.0.11")


def assert_a_failure_ends_the_job(cluster, options, **more):
    dying = f'[ "$RANK" = 0 ] || {{ sleep 1; echo the real error >&2; exit 7; }}; {_SLEEPER}'
    said = run(cluster, f"--hosts n1,n2 --per-node 1 {options}", "sh", "-c", dying, status=7, **more).stderr
    assert re.search(r"Rank 1 on n2 failed( first)?: it ended with status 7.\n  \| the real error\n$", said)
    assert "Segmentation fault" not in said and leftovers(cluster) == []


def leftovers(cluster):
    """Processes, directories, claims, cgroups and Slurm jobs."""
    look = """cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -oE 'sleep [4]321|/job-[0-9a-f]{8}/'
        ls -d /var/lib/cluster-setup/job-* /run/cluster-setup/claims/* 2>/dev/null
        find /sys/fs/cgroup -name 'cluster-setup-job-*' -o -name 'cluster-setup-exec-*' 2>/dev/null
        ! command -v squeue >/dev/null || squeue --noheader --states=running,pending"""
    return [line for said in cluster.everywhere(look) for line in said.splitlines()]


def assert_soon_gone(cluster, seconds=30):
    deadline = time.monotonic() + seconds
    while leftovers(cluster) and time.monotonic() < deadline:
        time.sleep(0.5)
    assert leftovers(cluster) == []


THEN_LIST_THREADS = """import glob, runpy, sys
sys.argv.pop(0)
kept = runpy.run_path(sys.argv[0], run_name="__main__")
print("threads:", *{open(each).read().strip() for each in glob.glob("/proc/self/task/*/comm")})"""


def assert_no_gloo_thread(said):
    """Of two ranks that ran `python -c THEN_LIST_THREADS SCRIPT`. One that is left aborts its rank now and then."""
    threads = [line for line in said.splitlines() if line.startswith("threads:")]
    assert len(threads) == 2 and "gloo" not in "".join(threads)
