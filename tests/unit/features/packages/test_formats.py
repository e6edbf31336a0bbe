"""Rpm headers and Debian versions. tests/bundle checks both against the real rpm and dpkg."""

import struct
from itertools import pairwise

import pytest
import solv

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.features.packages.bundle.deb_version import sortable
from cluster_setup.features.packages.bundle.rpm_header import describe

INT32, STRING, STRINGS = 4, 6, 8
NAMES = {1000: "slurm", 1001: "24.05", 1002: "1.el9", 1022: "x86_64"}


def header(tags):
    index = store = b""
    for tag, value in tags.items():
        kind = STRING if isinstance(value, str) else STRINGS if isinstance(value[0], str) else INT32
        items = [value] if kind == STRING else value
        index += struct.pack(">4I", tag, kind, len(store), len(items))
        store += b"".join(struct.pack(">I", item) if kind == INT32 else f"{item}\0".encode() for item in items)
    return struct.pack(">4s4xII", b"\x8e\xad\xe8\x01", len(tags), len(store)) + index + store


def rpm(tags):
    """Return a lead, a signature header with its padding, and the main header."""
    return b"\xed\xab\xee\xdb".ljust(96, b"\0") + header({1000: [1]}) + bytes(4) + header(NAMES | tags)


@pytest.mark.parametrize(
    ("tags", "lines"),
    [
        ({}, ["package slurm 0:24.05-1.el9 x86_64"]),
        (
            {1003: [2], 1049: ["munge"], 1048: [12], 1050: ["1:5"], 1116: [0], 1117: ["srun"], 1118: ["/bin/"]},
            ["package slurm 2:24.05-1.el9 x86_64", "require munge >= 1:5", "file /bin/srun"],
        ),
        (
            {1047: ["a", "b"], 1112: [8, 0], 1113: ["1", ""], 1116: [1, 0], 1117: ["x", "y"], 1118: ["/", "/etc/"]},
            ["package slurm 0:24.05-1.el9 x86_64", "provide a = 1", "provide b  ", "file /etc/x", "file /y"],
        ),
        (
            {1054: ["c"], 1053: [2], 1055: ["3"], 1090: ["o"], 1114: [0], 1115: [""]},
            ["package slurm 0:24.05-1.el9 x86_64", "conflict c < 3", "obsolete o  "],
        ),
    ],
)
def test_an_rpm_file_is_described(tmp_path, tags, lines):
    (path := tmp_path / "slurm.rpm").write_bytes(rpm(tags))
    assert describe(path) == lines


def test_a_truncated_rpm_file_is_refused_without_a_traceback(tmp_path):
    whole, path = rpm({}), tmp_path / "slurm.rpm"
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ClusterSetupError, match="cannot be read as an rpm file"):
            describe(path)


def test_libsolv_orders_encoded_versions_as_dpkg_does():
    pool = solv.Pool()
    repo = pool.add_repo("versions")
    packages = []
    for version in ("1.0~~", "1.0~rc1", "1.0", "1.0-1", "1.0a", "1.0+1", "1.0.1", "1.9", "1.10", "1:0.1"):
        packages.append(repo.add_solvable())
        packages[-1].evr = sortable(version)
    assert all(lower.evrcmp(higher) < 0 for lower, higher in pairwise(packages))
