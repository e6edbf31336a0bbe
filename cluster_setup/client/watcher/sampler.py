"""The process beside each rank, which looks at it from outside and carries out the watcher's orders."""

import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from cluster_setup.client.watcher import frames, processes, spy
from cluster_setup.client.watcher.directory import Directory
from cluster_setup.client.watcher.frames import Frame, Stack
from cluster_setup.client.watcher.processes import Counters, Family
from cluster_setup.client.watcher.progress import Progress, Window
from cluster_setup.client.watcher.sample import WINDOW

_GLANCES = 25


def sample(path: str, attempt: int, rank: int, node: str, root: int) -> None:
    """Publish samples of the process `root` and its descendants, for as long as it runs."""
    directory, family, progress, is_warned = Directory(path), Family(), Progress(rank, node), False
    in_worker: Stack | None = None
    while members := family.of(root):
        pid = processes.main_process(members)
        latest = progress.add(_look(pid, members, family))
        lowest, warning = directory.orders()
        if lowest > attempt:
            return _send(signal.SIGKILL, family.of(root))
        if not (latest.quiet and frames.polls(latest.stack)):
            in_worker = None
        elif in_worker is None:
            in_worker = _stuck_worker(family.of(pid)[1:])
        listeners = _listeners(warning, pid, family.of(root)) if warning and not is_warned else []
        is_warned = is_warned or bool(listeners)
        directory.publish(attempt, replace(latest, stack=(*latest.stack, *(in_worker or ())), is_warned=is_warned))
        _send(warning, [each for each in listeners if processes.handles(each, warning)])
    return None


def _stuck_worker(pids: list[int]) -> Stack:
    """Return the stack of the DataLoader's worker that the rank waits for. The others are idle, in PyTorch's code."""
    recorders = {pid: spy.start(pid, WINDOW) for pid in pids}
    time.sleep(2)
    stacks = [stack for pid, recorder in recorders.items() for stack in _stacks(recorder, pid)]
    return next(filter(None, map(frames.of_worker, stacks)), ())


def _listeners(warning: int, pid: int, members: list[int]) -> list[int]:
    """Return the processes that are to get the signal.

    One without a handler would die of it, and take the others along while they save. A Python has none as it exits.
    """
    return [pid] if processes.handles(pid, warning) else [each for each in members if processes.handles(each, warning)]


def _look(pid: int, members: list[int], family: Family) -> Window:
    root, began, before = members[0], time.monotonic(), Counters.read(pid, members)
    recorder = spy.start(pid, WINDOW)
    channels: Counter[str] = Counter()
    for _ in range(_GLANCES):
        time.sleep(WINDOW / _GLANCES)
        channels[processes.wait_channel(pid)] += 1
    stacks, directory = _stacks(recorder, pid), processes.working_directory(pid)
    waiting = sum(times for stack, times in stacks.items() if frames.is_in_collective(stack, directory))
    members, seconds = family.of(root), time.monotonic() - began
    return Window(
        seconds=seconds,
        rates=Counters.read(pid, members).per_second(before, seconds),
        state="stopped" if processes.is_stopped([root, pid]) else processes.state(pid),
        stacks=stacks,
        in_collective=waiting / (stacks.total() or 1),
        in_futex=sum(times for name, times in channels.items() if "futex" in name) / _GLANCES,
        wait_channel=channels.most_common(1)[0][0],
        device=processes.device(pid),
    )


def _stacks(recorder: "subprocess.Popen[str] | None", pid: int) -> Counter[tuple[Frame, ...]]:
    """End the recording. Return how often it has each stack, with files named as the user would."""
    directory = processes.working_directory(pid)
    stacks: Counter[tuple[Frame, ...]] = Counter()
    for stack, times in spy.parse(_recording(recorder), pid).items():
        stacks[tuple(frame.within(directory) for frame in stack)] += times
    return stacks


def _recording(recorder: "subprocess.Popen[str] | None") -> str:
    """Return what py-spy has seen. Its pauses are random, so it may need telling that the window is over."""
    if not recorder:
        return ""
    recorder.send_signal(signal.SIGINT)
    try:
        return recorder.communicate(timeout=WINDOW)[0]
    except subprocess.TimeoutExpired:  # It may wait for memory that a driver has locked.
        recorder.kill()
        return ""


def _send(number: int, pids: list[int]) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
