"""Packages that pass from node to node. Each node has a mount of its own on one path, and an address on loopback."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from cluster_setup.core.remote import Script
from cluster_setup.core.remote.once import Once
from cluster_setup.core.remote.relay import Relay
from cluster_setup.core.resources.package_cache import fill_cache, listing_script
from cluster_setup.core.shell import lines, sh
from tests.support.local_node import LocalNode, needs_root
from tests.support.shell import run

pytestmark = needs_root

FILES = {"a_1%3a2~b+c.deb": os.urandom(300_000), "repo/packages/b^1.rpm": b"", "z.deb": b"z"}


class Cache(LocalNode):
    def __init__(self, fleet, directory):
        self.fleet, self.directory = fleet, directory
        directory.mkdir(0o755)

    def run(self, text, timeout=60, user="root"):
        inside = sh("mount --bind {own} {cache}; exec sh", own=self.directory, cache=self.directory.parent / "cache")
        return run(Script(text, timeout, user), shell=["unshare", "--mount", "sh", "-ec", inside])[0]

    @property
    def files(self):
        return {str(p.relative_to(self.directory)): p.read_bytes() for p in self.directory.rglob("*") if p.is_file()}


class Fleet(dict):
    def __init__(self, root):
        super().__init__({f"127.0.0.{each}": Cache(self, root / str(each)) for each in range(1, 6)})
        self.root, self.once, self.names = root, Once(), {address: address for address in self}
        for name, content in FILES.items():
            (root / "mirror" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "mirror" / name).write_bytes(content)
        (root / "cache").mkdir()

    def relay(self, item, origin):
        return self.once((Relay, item), lambda: Relay(origin, lambda _: True))

    def fill(self, number, download="cp -R mirror/. cache"):
        address, cache = f"127.0.0.{number}", str(self.root / "cache")
        counted = sh("cd {root}; echo >>downloads; eval {download}", root=self.root, download=download)
        script = lines(sh("scratch={root}", root=self.root), listing_script(counted, ("/none", cache)))
        fill_cache(self[address], address, "debian", script)
        return self[address].files


@pytest.fixture
def fleet():
    with tempfile.TemporaryDirectory() as root:
        Path(root).chmod(0o755)
        yield Fleet(Path(root))
    assert "systemd-socket" not in subprocess.check_output(["ss", "-Htlnp", "src 127.0.0.0/29"], text=True)


def test_one_node_downloads_and_the_others_get_what_is_new(fleet):
    (fleet["127.0.0.1"].directory / "old.deb").touch()
    assert [fleet.fill(number) for number in (1, 2, 3)] == [FILES | {"old.deb": b""}, FILES, FILES]
    assert (fleet.root / "downloads").read_text() == "\n"


def test_an_altered_file_is_not_taken_and_after_two_failures_nobody_tries(fleet):
    fleet.fill(1)
    (altered := fleet["127.0.0.1"].directory / "a_1%3a2~b+c.deb").write_bytes(bytes(300_000))
    assert all(altered.name not in " ".join(fleet.fill(number)) for number in (2, 3))
    altered.write_bytes(FILES[altered.name])
    assert fleet.fill(4) == {}


def test_a_failed_download_leaves_each_node_to_its_own(fleet):
    fleet.fill(1, "cp -R mirror/. cache; false")
    assert fleet.fill(2) == {}
