import socket
import subprocess

import pytest


@pytest.fixture(autouse=True)
def no_processes_or_connections(monkeypatch):
    """pytest.fail raises a BaseException, which no `except Exception` in the code under test can hide."""
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("a unit test started a process"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a unit test opened a connection"))
