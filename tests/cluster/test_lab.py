"""The lab itself, through the real command. The tests share one lab, and the last one removes it."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from cluster_setup.core.errors import ClusterSetupError
from cluster_setup.lab import Lab, proxy
from cluster_setup.lab.plan import CONTROLLER_ADDRESS, Site

NAME = "test-lab"


def command(verb, *arguments):
    argv = [sys.executable, "-m", "cluster_setup", "lab", verb, "--name", NAME, *arguments]
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1800)


def output(verb, *arguments):
    result = command(verb, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def on(node, text):
    return output("enter", node, "--", text).strip()


@pytest.fixture(scope="module")
def own_lab():
    output("down")
    output("up", "--nodes", "2")
    yield Lab.open(NAME)
    output("down")


def test_nodes_are_bare_and_distinct(own_lab):
    for node in own_lab.nodes:
        assert on(node, "hostname; cat /proc/1/comm; systemctl is-active ssh").split() == [node, "systemd", "active"]
        programs = on(node, "ls /usr/bin").split()
        assert "sudo" in programs
        assert [name for name in programs if name.startswith("python")] == []
    for identity in ("/etc/machine-id", "/etc/ssh/ssh_host_ed25519_key.pub"):
        assert on("n1", f"cat {identity}") != on("n2", f"cat {identity}")


def test_a_wrong_name_is_answered_with_the_labs_that_there_are(own_lab):
    with pytest.raises(ClusterSetupError, match=f"There is no lab 'absent'.* --name: .*{NAME}"):
        Lab.open("absent")


def test_nodes_share_one_directory_only(own_lab):
    on("n1", "echo shared >/srv/share/file; touch /srv/private")
    assert on("n2", "cat /srv/share/file; ls /srv").split() == ["shared", "share"]


@pytest.mark.parametrize("place", [["n1"], []], ids=["node", "controller"])
def test_no_route_leads_out(own_lab, place):
    routes = json.loads(output("enter", *place, "--", "ip", "-json", "route"))
    assert [route["dst"] for route in routes] == ["198.18.0.0/24"]


def test_the_proxy_refuses_all_but_package_hosts(own_lab):
    request = r"GET http://127.0.0.1:%s/ HTTP/1.0\r\n\r\n"
    # The proxy's own port, so that even a broken filter would let the request reach nothing of anyone else's.
    port = (own_lab.directory / "door.conf").read_text().partition("\nPort ")[2].split()[0]
    reply = on("n1", f"exec 3<>/dev/tcp/{CONTROLLER_ADDRESS}/{proxy.PORT}; printf '{request}' {port} >&3; head -1 <&3")
    assert reply.split()[1:] == ["403", "Filtered"]


def test_enter_keeps_the_user_the_arguments_and_the_exit_status(own_lab):
    assert output("enter", "n2", "--user", "admin", "--", "whoami") == "admin\n"
    assert output("enter", "n2", "--", "printf", "%s|", "a b", "$HOME") == "a b|$HOME|"
    assert command("enter", "n2", "--", "exit 7").returncode == 7
    assert "inventory.py" in output("enter", "--", "ls").split()


def test_mistakes_are_explained_and_harm_nothing(own_lab):
    unknown = command("enter", "n3", "--", "true")
    assert unknown.returncode == 2
    assert "It has n1, n2" in unknown.stderr
    again = command("up")
    assert again.returncode == 1
    assert "exists already" in again.stderr
    assert on("n1", "hostname") == "n1"


def test_a_reboot_restarts_one_node_and_keeps_its_disk(own_lab):
    for node in own_lab.nodes:
        on(node, "touch /root/mark /run/mark")
    own_lab.reboot("n2")
    marks = "find /root /run -maxdepth 1 -name mark"
    assert on("n1", marks).split() == ["/root/mark", "/run/mark"]
    assert on("n2", marks).split() == ["/root/mark"]


def test_down_leaves_nothing(own_lab):
    label = Site(NAME).label("*")
    namespaces = list(Path("/run/netns").glob(label))
    cgroups = [*Path("/sys/fs/cgroup").glob(label), *Path("/sys/fs/cgroup").glob(f"*/{label}")]
    networks = {namespace.stat().st_ino for namespace in namespaces}
    assert len(namespaces) == 3
    assert cgroups
    assert {"systemd", "sshd", "socat", "tinyproxy"} <= processes(networks, own_lab.directory)

    assert "Removed" in output("down")

    assert processes(networks, own_lab.directory) == set()
    assert [path for path in (*namespaces, *cgroups, own_lab.directory) if path.exists()] == []
    assert NAME not in Path("/proc/self/mountinfo").read_text()
    assert "There is no lab" in output("down")


def processes(networks, directory):
    """The programs that are in one of these network namespaces, or have the directory in their command line."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended.
            if (process / "ns/net").stat().st_ino in networks or bytes(directory) in (process / "cmdline").read_bytes():
                found.add((process / "comm").read_text().strip())
    return found
