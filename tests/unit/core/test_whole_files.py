"""The files that are written on the controller are whole or absent, and one that is not is refused."""

import errno
import os
import resource

import pytest

from cluster_setup.commands.init import command
from cluster_setup.core.bundle.archive import Archive, packing
from cluster_setup.core.errors import UsageError
from cluster_setup.features.conda.lock_file import LockFile, Pins, check_lock_file, read_lock_file

LOCK = LockFile(format=1).with_entry("e", "x86_64", Pins(request="a", conda=()))


def write_bundle(path):
    with packing(path, "test", {}) as packer:
        packer.add_bytes("a", b"b")


@pytest.mark.parametrize("content", [b"", b"\n", b" \t\r\n", b"\xef\xbb\xbf", b"\xff\xfe", b"\0" * 100])
def test_an_empty_lock_file_is_refused(tmp_path, content):
    (path := tmp_path / "lock").write_bytes(content)
    with pytest.raises(UsageError, match=r"lock is (empty|damaged).* Restore it"):
        check_lock_file(path)


def test_a_lock_file_that_is_cut_short_anywhere_is_refused(tmp_path):
    LOCK.write(path := tmp_path / "lock")
    assert read_lock_file(path) == LOCK
    whole = path.read_bytes().rstrip()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(UsageError, match="Restore it"):
            check_lock_file(path)


@pytest.mark.parametrize("write", [LOCK.write, write_bundle], ids=["lock file", "bundle"])
def test_the_old_file_stays_if_the_new_one_does_not_reach_the_disk(tmp_path, monkeypatch, write):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write(path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("file", "old")]


def test_a_link_in_place_of_the_partial_file_is_not_written_through(tmp_path):
    (other := tmp_path / "other").write_text("kept")
    for name in ("lock.part", ".lock.part", "bundle.part"):
        (tmp_path / name).symlink_to(other)
    LOCK.write(tmp_path / "lock")
    write_bundle(tmp_path / "bundle")
    assert other.read_text() == "kept"
    assert (read_lock_file(tmp_path / "lock"), Archive(tmp_path / "bundle").read("a")) == (LOCK, b"b")


def test_init_leaves_no_half_of_an_inventory(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        try:
            command._write_new(tmp_path / "i.yml", "hosts:\n- n1\n- n2\n")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []
