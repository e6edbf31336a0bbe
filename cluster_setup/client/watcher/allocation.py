"""The job's nodes and its time, as Slurm and the network show them from inside the job."""

import math
import os
import re
import socket
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from cluster_setup.client.slurm.jobs import host_names
from cluster_setup.client.slurm.times import in_seconds

HEALTH_SOCKET = "/run/cluster-setup-health.socket"
"""Whoever connects has the node's health check run as root, which drains the node if it prints a fault."""
_PORTS = (6818, 22)  # Those of slurmd and sshd.


def job_id() -> str:
    """Return Slurm's ID of the job, or "" unless it is a batch job: only then is the watcher in the allocation."""
    return os.environ.get("SLURM_JOB_ID", "")


def nodes() -> tuple[str, ...]:
    return host_names(os.environ.get("SLURM_JOB_NODELIST", ""))


class JobState(NamedTuple):
    """What Slurm says of the job. If it does not answer, all is taken to be well."""

    is_running: bool = True
    is_requeued: bool = False
    is_preempted: bool = False
    seconds_left: float = math.inf
    limit: float = math.inf
    ended: float = math.inf
    """When Slurm ended the job, as for `cancel` or its time limit."""


def job_state() -> JobState:
    fields = "--Format=state:40,restartcnt:40,preempttime:40,endtime:40,timelimit:40"
    answer = job_id() and _ask("env", "SLURM_TIME_FORMAT=%s", "squeue", "--noheader", f"--jobs={job_id()}", fields)
    with suppress(ValueError):
        state, restarts, preempted, end, limit = answer.split()
        # A preemption with a grace time brings the end forward, and leaves the limit as it is.
        left = int(end) - time.time() if end.isdecimal() else math.inf
        is_requeued = int(restarts) > int(os.environ.get("SLURM_RESTART_COUNT", 0))
        ended = int(end) if end.isdecimal() and state != "RUNNING" else math.inf
        return JobState(state == "RUNNING", is_requeued, preempted.isdecimal(), left, in_seconds(limit), ended)
    return JobState()


def requeue() -> None:
    """Have Slurm requeue the job, which ends this process. Return only if it does not."""
    _ask("scontrol", "requeue", job_id())
    if job_state().is_requeued:
        time.sleep(60)


def end_steps() -> None:
    """Kill the steps that a failed launcher has left behind, which hold the job's ports and devices."""
    for _ in range(20):
        listed = _ask("squeue", "--noheader", "--steps", f"--jobs={job_id()}", "--format=%i") if job_id() else ""
        if not (steps := re.findall(rf"(?m)^{job_id()}\.\d+$", listed)):
            return
        _ask("scancel", "--signal=KILL", *steps)
        time.sleep(0.5)


def out_of_service(names: Sequence[str]) -> list[str]:
    """Return those of the nodes that Slurm has as down."""
    return _ask("sinfo", "--noheader", "--all", "--Node", "--states=down", f"--nodes={','.join(names)}", "-o%N").split()


def silent(names: Sequence[str]) -> list[str]:
    """Return those of the nodes that neither accept nor refuse a connection."""

    def answers(name: str) -> bool:
        for port in _PORTS:
            try:
                socket.create_connection((name, port), 2).close()
            except (ConnectionRefusedError, socket.gaierror):  # A name that is unknown here proves nothing.
                pass
            except OSError:
                continue
            return True
        return False

    with ThreadPoolExecutor(64) as pool:
        return [name for name, answered in zip(names, pool.map(answers, names), strict=True) if not answered]


def faults(program: Sequence[str]) -> dict[str, str]:
    """Have the `program` examine each of the job's nodes, and return the faults that it finds."""
    count = len(nodes())
    step = ["srun", "--overlap", "--mpi=none", f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1"]
    answers = dict(line.partition(" ")[::2] for line in _ask(*step, *program, seconds=60).splitlines())
    return {node: fault for node, fault in answers.items() if fault}


def examine() -> str:
    """Return this node's name, and what its health check finds."""
    fault = ""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.connect(HEALTH_SOCKET)
        fault = connection.makefile(errors="replace").read()
    return " ".join([os.environ.get("SLURMD_NODENAME", ""), *fault.split()])


def _ask(*command: str, seconds: int = 15) -> str:
    """Return what one of Slurm's commands prints, or "" if it does not answer."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=seconds)
        return done.stdout.strip()
    return ""
