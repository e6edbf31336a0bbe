"""A resource's own scripts on this machine, for resources whose paths all lie in a temporary directory."""

import os
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from cluster_setup.core.remote import Remote, Script
from cluster_setup.core.remote.once import Once
from cluster_setup.core.remote.relay import Relay
from cluster_setup.core.shell import lines, sh
from tests.support.shell import run

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="this needs root")


class LocalNode:
    """`stand_ins` are shell functions that take the place of programs."""

    check = Remote.check

    def __init__(self, *stand_ins):
        self.stand_ins = stand_ins
        self.fleet = SimpleNamespace(relay=lambda *_: Relay("holder", lambda _: True), once=Once())

    def run(self, text, timeout=60, user="root"):
        return run(Script(lines(*self.stand_ins, text), timeout, user))[0]


def rsync_from(source):
    """Copies this local path, whatever it is asked for."""
    return sh('rsync() { for target; do :; done; command cp -aT {source} "$target"; }', source=source)


def tree(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@contextmanager
def mounted(point, *how):
    point.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", *how, point], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", point], check=True)


def small_disk(point):
    return mounted(point, "-t", "tmpfs", "-o", "size=1m,nr_inodes=200", "tmpfs")
