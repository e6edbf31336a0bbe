"""Python's stack frames: which are the user's own, and in which a rank waits for the others."""

import linecache
import os
import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

TRACEBACK = "Traceback (most recent call last):"
_LIBRARY = re.compile(r"^<|/(site|dist)-packages/|/lib(64)?/python3[.\d]*t?/")
_COLLECTIVES = re.compile(r"/torch/distributed/(distributed_c10d|rendezvous|utils)\.py$|/horovod/.*/mpi_ops\.py$")
# mpi4py and a Work's wait() are compiled, so they show only in the line that calls them.
_CALLS_A_COLLECTIVE = re.compile(
    r"(?i)(\bcomm\w*\.(barrier|all\w+|bcast|gather\w*|scatter\w*|reduce|s?send\w*|recv)|\b(work|handle|req\w*)\.wait)\("
)
_SYNCHRONISES = re.compile(r"/torch/(autograd/(__init__|graph)|nn/parallel/distributed|cuda/streams)\.py$")
_POLLS = re.compile(r"/torch/(distributed/rendezvous|utils/data/dataloader)\.py$")
_SOCKETS = re.compile(r"/python3[^/]*/(socket|ssl|http/client)\.py$")


class Frame(NamedTuple):
    file: str
    line: int
    function: str

    @property
    def is_own(self) -> bool:
        return not _LIBRARY.search(self.file)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def within(self, directory: str) -> "Frame":
        """Return the frame with its file named as the user would, who works in this directory."""
        return self._replace(file=self.file.removeprefix(f"{directory}/")) if self.is_own else self


Stack = Sequence[Frame]
"""The outermost frame comes first."""


def where(stack: Stack) -> str | None:
    """Return the innermost line of the user's own code."""
    return next((frame.place for frame in reversed(stack) if frame.is_own), None)


def is_in_collective(stack: Stack, directory: str) -> bool:
    """Return whether the rank is in a call that does nothing but wait for other ranks."""
    if not stack:
        return False
    file, line, _ = stack[-1]
    source = linecache.getline(os.path.join(directory, file), line)  # noqa: PTH118
    return bool(_COLLECTIVES.search(file) or _CALLS_A_COLLECTIVE.search(source))


def may_wait(stack: Stack) -> bool:
    """Return whether the rank is in a call that computes and then waits for other ranks, as DDP's backward does."""
    return bool(stack and _SYNCHRONISES.search(stack[-1].file))


def polls(stack: Stack) -> bool:
    """Return whether the rank is in one of PyTorch's loops that look for the other ranks' start, or for a batch."""
    outside = takewhile(lambda frame: not frame.is_own, reversed(stack))
    return any(_POLLS.search(frame.file) for frame in outside) and not uses_socket(stack)


def of_worker(stack: Stack) -> Stack:
    """Return what a DataLoader's worker is doing in the user's own code, without the frames from before its fork."""
    inside = list(dropwhile(lambda frame: frame.function != "_worker_loop", stack))
    return inside if where(inside) else ()


def uses_socket(stack: Stack) -> bool:
    """Return whether the rank sends or receives. The kernel does not count those bytes as it does a file's."""
    return bool(stack and _SOCKETS.search(stack[-1].file))


def of_traceback(text: str) -> Stack:
    """Return the frames of the last traceback in a rank's output."""
    last = text.rpartition(TRACEBACK)[2]
    return [Frame(file, int(line), name) for file, line, name in re.findall(r'File "(.+)", line (\d+), in (.+)', last)]
