"""How this process reaches its peers, by the kernel's account. It runs on the nodes, in a Python that may be old."""

import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

_COUNTS = struct.Struct("120xQQ")
"""In struct tcp_info: tcpi_bytes_acked and tcpi_bytes_received."""


def _open_files() -> "dict[int, str]":
    files = {}
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):  # It has been closed meanwhile.
            files[int(link.name)] = os.readlink(link)  # noqa: PTH115 (An old Python's Path has no readlink.)
    return files


def socket_bytes() -> int:
    """What its TCP connections have carried so far."""
    total = 0
    for number, target in _open_files().items():
        if target.startswith("socket:"):
            with suppress(OSError, struct.error), socket.fromfd(number, socket.AF_INET, socket.SOCK_STREAM) as copy:
                total += sum(_COUNTS.unpack(copy.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _COUNTS.size)))
    return total


def holds_verbs() -> bool:
    return any(target.startswith("/dev/infiniband/uverbs") for target in _open_files().values())
