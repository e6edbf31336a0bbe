"""The users' program, and the scripts of its commands that need no Slurm, in a real shell on this machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cluster_setup.client.fetch import unpack
from cluster_setup.client.process import Process, read_all
from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.core.shell import BASH, program, sh, sh_file, words
from cluster_setup.features.user_tools.resources import Program, preamble


class ThisMachine:
    def check(self, text):
        return subprocess.run(BASH, input=program(text), capture_output=True, text=True, check=True).stdout


@pytest.fixture
def installed(tmp_path):
    if os.geteuid():
        pytest.skip("the program must belong to root")
    return install(tmp_path / "cluster-setup", Path(sys.executable).resolve())


def install(path, python):
    resource = Program(str(path), preamble(words(python)), pythons=words(python))
    resource.apply(ThisMachine(), "")
    return resource


def difference(resource):
    found = resource.compare(ThisMachine().check(resource.probe().text))
    return found and found.what.split()[0]


def test_it_has_all_that_its_modules_import(installed):
    code = """import pkgutil, sys; sys.path.insert(0, sys.argv[1]); import cluster_setup.client as client
for each in pkgutil.walk_packages(client.__path__, "cluster_setup.client."):
    print(__import__(each.name) and each.name)
client.launchers.wrapper_files(), client.slurm.jobs.listing(None)"""
    assert "run.attached" in subprocess.check_output(
        [sys.executable, "-I", "-S", "-c", code, installed.path], text=True
    )


def test_it_starts_from_bytecode(installed):
    code = "import sys; sys.path.insert(0, sys.argv[1]); import click; print(click.__file__)"
    assert subprocess.check_output([sys.executable, "-I", "-S", "-c", code, installed.path]).endswith(b".pyc\n")


@pytest.mark.parametrize("owner", [0, 2000])
def test_it_is_whole_although_the_python_fails_and_a_users_python_is_not_run(installed, tmp_path, owner):
    python = tmp_path / "conda/bin/python3.12"
    python.parent.mkdir(parents=True)
    python.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran; echo half; exit 1\n")
    python.chmod(0o755)
    os.chown(tmp_path / "conda", owner, owner)
    assert difference(install(installed.path, python)) is None
    assert (tmp_path / "ran").exists() == (owner == 0)
    assert "Commands:" in subprocess.check_output([sys.executable, "-I", "-S", installed.path, "--help"], text=True)


def test_another_version_of_python_takes_the_sources(installed):
    code = """import sys, zipimport
zipimport._bootstrap_external.MAGIC_NUMBER = b"\\0\\0\\r\\n"
sys.path.insert(0, sys.argv[1]); import click; print(click.__file__)"""
    assert subprocess.check_output([sys.executable, "-I", "-S", "-B", "-c", code, installed.path]).endswith(b".py\n")


def test_it_offers_the_users_commands_alone(installed):
    commands = subprocess.check_output([installed.path, "--help"], text=True).partition("Commands:\n")[2]
    assert [line.split()[0] for line in commands.splitlines()] == [
        "cancel",
        "fetch",
        "forward",
        "jobs",
        "logs",
        "run",
        "stacks",
        "status",
    ]
    refused = subprocess.run([installed.path, "jobs", "-i", "x.py", "--json"], capture_output=True, text=True)
    assert refused.returncode == 2 and "only the users' commands" in refused.stdout


def test_damage_is_seen_and_another_program_of_that_name_is_kept(installed):
    path = Path(installed.path)
    assert difference(installed) is None
    path.write_bytes(path.read_bytes()[:-1])
    assert difference(installed) == "update"
    assert difference(Program(installed.path, None)) == "remove"
    path.write_text("#!/usr/bin/python3\nfrom cluster_setup.cli import main\n")
    assert difference(installed) is difference(Program(installed.path, None)) is None


def test_what_a_login_prints_is_dropped_and_its_failure_is_shown():
    process = Process(["sh", "-c", "echo Welcome; echo oops >&2; exec sh"], sh("cat; echo said >&2; exit 3"))
    process.write(b"\0data\n")
    process.finish()
    assert (read_all(process), process.wait(), process.complaint()) == ("\0data\n", 3, "said\n")
    with pytest.raises(ClusterSetupError, match=r"login to the head failed\.\nPermission denied"):
        Process(["sh", "-c", "echo Permission denied >&2; exit 255"], sh("true"))


@pytest.mark.parametrize("path", ["out", "-odd name", ".", "last"])
def test_what_is_packed_arrives_with_its_links_followed(tmp_path, path):
    (job := tmp_path / "job").mkdir()
    (job / "out").mkdir()
    (job / "out/model").write_bytes(weights := os.urandom(200_000))
    (job / "-odd name").hardlink_to(job / "out/model")
    (job / "last").symlink_to("out/model")
    (job / "out/latest").symlink_to("nowhere")
    process = Process(
        ["sh"],
        sh_file(
            "cluster_setup.client.fetch",
            "pack.sh",
            directory=job,
            path=path,
            finished="done",
            share="/",
            is_certain=False,
        ),
    )
    copy = tmp_path / "copy"
    assert unpack(process, copy) and process.complaint() == "done\n"
    files = [each for each in (copy, *copy.rglob("*")) if each.is_file()]
    assert [each.read_bytes() for each in files] == [weights] * (3 if path == "." else 1)


def test_an_archive_that_is_cut_off_is_not_whole(tmp_path):
    (tmp_path / "model").write_bytes(os.urandom(200_000))
    cut_off = sh("tar -c -C {directory} model | dd bs=1k count=100 iflag=fullblock", directory=tmp_path)
    assert not unpack(Process(["sh"], cut_off), tmp_path / "copy")
