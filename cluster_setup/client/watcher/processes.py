"""What the kernel counts of a rank's processes, from /proc."""

import io
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_TICKS = os.sysconf("SC_CLK_TCK")
_DEVICE = re.compile(r"/dev/(nvidia|kfd|davinci)\d*")


def _read(pid: int, name: str) -> str:
    """Return one of the process's files, or "" if it has ended. A buffer would cost more than the reading."""
    try:
        with io.FileIO(f"/proc/{pid}/{name}") as file:
            return file.read(1 << 16).decode(errors="replace")
    except OSError:
        return ""


def _link(pid: int, name: str) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/{name}")  # noqa: PTH115
    return ""


def _stat(pid: int, name: str = "stat") -> list[str]:
    """Return the fields of a stat file, at the numbers that proc(5) gives them."""
    found = _read(pid, name).rpartition(")")[2].split()
    return ["", "", "", *(found or ["X", *"0" * 50])]


def _bytes_moved(pid: int, name: str = "io") -> int:
    return sum(map(int, re.findall(r"[rw]char: (\d+)", _read(pid, name))))


class Family:
    """Finds a process's descendants. It reads each process of the node only once, so a busy node costs little."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def of(self, root: int) -> list[int]:
        """Return the process and its descendants, parents first."""
        pids = (int(name) for name in os.listdir("/proc") if name.isdecimal())  # noqa: PTH208
        self._parents = {pid: self._parents[pid] if pid in self._parents else int(_stat(pid)[4]) for pid in pids}
        found = [root] if root in self._parents else []
        for member in found:
            found += [pid for pid, parent in self._parents.items() if parent == member and pid not in found]
        return found


def main_process(family: Sequence[int]) -> int:
    """Return the process that does the rank's work, and not a shell around it or a loader or logger below it.

    That is the outermost Python with threads, or else the largest Python, or else the largest process.
    """
    pythons = [pid for pid in family if "python" in _link(pid, "exe").rpartition("/")[2]]
    threaded = [pid for pid in pythons if int(_stat(pid)[20]) > 1]
    return threaded[0] if threaded else max(pythons or family, key=lambda pid: int(_stat(pid)[24]))


def is_stopped(family: Iterable[int]) -> bool:
    """Return whether a signal has stopped one of the processes. One that a debugger holds does not count."""
    return any(_stat(pid)[3] == "T" for pid in family)


def handles(pid: int, signal: int) -> bool:
    """Return whether the process has a handler for the signal, or blocks it in order to wait for it."""
    masks = re.findall(r"(?m)^Sig(?:Cgt|Blk):\s*(\w+)", _read(pid, "status"))
    return any(int(mask, 16) >> (signal - 1) & 1 for mask in masks)


def wait_channel(pid: int) -> str:
    """Return the kernel's function in which the main thread sleeps, if it does."""
    return _read(pid, "wchan").strip().removeprefix("0")


def device(pid: int) -> str:
    """Return the kind of device that the process has open, if any: nvidia, kfd or davinci."""
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            if found := _DEVICE.fullmatch(_link(pid, f"fd/{descriptor.name}")):
                return found[1]
    return ""


def working_directory(pid: int) -> str:
    return _link(pid, "cwd")


@dataclass(frozen=True)
class Counters:
    """What a rank has used. Times are in seconds. The first six are of its main thread alone."""

    running: float = 0
    in_kernel: float = 0
    queued: float = 0
    """How long it was ready to run, but had no processor."""
    wakes: float = 0
    faults: float = 0
    moved: float = 0
    """The bytes that it has read and written."""
    threads_running: float = 0
    children_running: float = 0
    all_moved: float = 0
    paged_in: float = 0
    """How often any of its processes has read a page of a mapped file."""

    @classmethod
    def read(cls, pid: int, family: list[int]) -> "Counters":
        thread, whole = _stat(pid, f"task/{pid}/stat"), _stat(pid)
        schedule = _read(pid, f"task/{pid}/schedstat").split() or ["0", "0"]
        own = sum(map(int, whole[14:16]))
        return cls(
            running=sum(map(int, thread[14:16])) / _TICKS,
            in_kernel=int(thread[15]) / _TICKS,
            queued=int(schedule[1]) / 1e9,
            wakes=sum(map(int, re.findall(r"(?m)^voluntary_ctxt_switches:\s*(\d+)", _read(pid, "status")))),
            faults=int(thread[10]) + int(thread[12]),
            moved=_bytes_moved(pid, f"task/{pid}/io"),
            threads_running=own / _TICKS,
            children_running=(sum(sum(map(int, _stat(each)[14:18])) for each in family) - own) / _TICKS,
            all_moved=sum(map(_bytes_moved, family)),
            paged_in=sum(int(_stat(each)[12]) for each in family),
        )

    def per_second(self, earlier: "Counters", seconds: float) -> "Counters":
        return Counters(*(abs(now - vars(earlier)[name]) / seconds for name, now in vars(self).items()))


def state(pid: int) -> str:
    """Return what the main thread does: running, sleeping, or blocked on a disk, a mount or a driver."""
    return {"R": "running", "D": "blocked"}.get(_stat(pid)[3], "sleeping")
