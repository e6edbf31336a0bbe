"""`init` and `exec` on bare nodes, by every way of logging in."""

import os
import pty
import shutil
import subprocess
import sys

import pytest

from cluster_setup.commands.driver.start import load_inventory
from tests.support.rig import rig

pytestmark = [pytest.mark.slow, pytest.mark.every_ci]

BOTH = "198.18.0.[11-12]"
PASSWORD = " it's $ecret "


@pytest.fixture(scope="module")
def bare():
    with rig("contact", nodes=2) as cluster:
        yield cluster


@pytest.fixture
def home(tmp_path):
    """On the controller, with nothing in it."""
    return tmp_path


def init(cluster, home, *arguments, env=None, name="inventory.yml", **more):
    variables = {"HOME": str(home), "SSH_AUTH_SOCK": ""} | (env or {})
    answer = cluster.command("init", "-o", home / name, *arguments, env=variables, **more)
    if answer.status == 0:
        assert "ecret" not in (home / name).read_text() + answer.stdout + answer.stderr
        assert cluster.command("exec", "-i", home / name, "id -un", env=variables).stdout.endswith("root\n")
    return answer


def read(path):
    source = load_inventory(str(path))
    return source.read()[1]


def by_key(cluster):
    return "--user", "admin", "--key", cluster.settings["ssh_key"]


@pytest.mark.parametrize("name", ["inventory.py", "inventory.yml"])
def test_what_is_found_is_kept_and_passes_preflight(bare, home, name):
    have = "useradd -u 1500 ada; useradd -u 16$(uname -n | tr -d n)0 bob; install -D /bin/true /opt/conda/bin/conda"
    undo = "userdel ada; userdel bob; rm -r /opt/conda"
    with bare.broken("n1", have, undo), bare.broken("n2", f"{have}; hostname debian", f"{undo}; hostname n2"):
        init(bare, home, "198.18.0.11-12", *by_key(bare), name=name)
        cluster = read(home / name)
        dry = bare.provision("--dry-run", "--only", "users,hosts", inventory=home / name, env={"HOME": str(home)})
    settings = cluster.settings
    assert (list(cluster.by_name), settings.conda_prefix, settings.nfs_server) == (["n1", "node1"], "/opt/conda", None)
    assert {name: user.uid for name, user in settings.users.items()} == {"ada": 1500}
    assert "left out: bob" in " ".join((home / name).read_text().replace("#", "").split())
    assert not any("create the user ada" in what for _, what in dry.changes)


def test_nothing_is_written_over_or_for_a_node_that_does_not_answer(bare, home):
    assert (
        "198.18.0.13: the node cannot be reached"
        in init(bare, home, "198.18.0.[11-13]", *by_key(bare), status=1).stdout
    )
    (home / "inventory.yml").open("x").write("mine")
    assert "is there already" in init(bare, home, BOTH, status=2).stderr


def test_a_controller_without_a_key_is_told_to_name_one(bare, home):
    said = init(bare, home, BOTH, "--user", "admin", status=1).stdout
    assert "the controller has no SSH key" in said and "--key" in said


@pytest.fixture
def passwords(bare):
    demand = f"""echo "admin:{PASSWORD.replace("$", chr(92) + "$")}" | chpasswd
        echo 'admin ALL=(ALL) PASSWD: ALL' >/etc/sudoers.d/zz
        echo PasswordAuthentication yes >/etc/ssh/sshd_config.d/0.conf; systemctl reload ssh"""
    with bare.broken("n1", demand, "rm /etc/sudoers.d/zz /etc/ssh/sshd_config.d/0.conf"):
        yield "admin@198.18.0.11", "--password", "--sudo-password"


def test_passwords_from_the_environment(bare, home, passwords):
    assert "set SSH_PASSWORD" in init(bare, home, *passwords, status=2).stderr
    wrong = {"SSH_PASSWORD": "wrong", "SUDO_PASSWORD": PASSWORD}
    assert "login was refused" in init(bare, home, *passwords, env=wrong, status=1).stdout
    init(bare, home, *passwords, env={"SSH_PASSWORD": PASSWORD, "SUDO_PASSWORD": PASSWORD})


def test_passwords_from_a_prompt(bare, home, passwords):
    command = bare.lab.controller([sys.executable, "-m", "cluster_setup", "init", "-o", home / "a.yml", *passwords])
    ours, theirs = pty.openpty()
    options = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "env": os.environ | {"HOME": str(home)}}
    with subprocess.Popen(["setsid", "--ctty", "--wait", *command], **options) as process:
        os.close(theirs)
        for prompt in (b"(SSH_PASSWORD): ", b"(SUDO_PASSWORD): "):
            said = b""
            while not said.endswith(prompt):
                said += os.read(ours, 1000)
            assert b"ecret" not in said
            os.write(ours, f"{PASSWORD}\n".encode())
        assert process.wait(60) == 0
    os.close(ours)


@pytest.fixture
def locked_key(bare, home):
    key = shutil.copy(bare.settings["ssh_key"], home / "key")
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", PASSWORD, "-f", key], check=True)
    return key


def test_a_key_with_a_passphrase(bare, home, locked_key):
    arguments = BOTH, "--user", "admin", "--key", locked_key
    assert "passphrase" in init(bare, home, *arguments, status=1).stdout
    init(bare, home, *arguments, "--key-password", env={"SSH_KEY_PASSWORD": PASSWORD})


def test_an_agent(bare, home):
    agent = {"SSH_AUTH_SOCK": str(home / "agent")}
    with subprocess.Popen(["ssh-agent", "-D", "-a", home / "agent"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            subprocess.run(["ssh-add", bare.settings["ssh_key"]], env=os.environ | agent, check=True)
            init(bare, home, BOTH, "--user", "admin", env=agent)
        finally:
            process.terminate()


def test_another_port(bare, home):
    port = "echo Port 2222 >/etc/ssh/sshd_config.d/0.conf; systemctl restart ssh"
    with bare.broken("n2", port, "rm /etc/ssh/sshd_config.d/0.conf; systemctl restart ssh"):
        init(bare, home, "198.18.0.11", "198.18.0.12:2222", *by_key(bare))


def test_a_jump_host_from_the_ssh_config_and_a_cluster_network_of_its_own(bare, home):
    """The controller has no route to the second network."""
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text(
        "Host first\n  HostName 198.18.0.11\nHost second\n  HostName 198.19.0.12\n  ProxyJump first\n"
        f"Host *\n  User admin\n  IdentityFile {bare.settings['ssh_key']}\n"
    )
    address = "ip address {} 198.19.0.1$(uname -n | tr -d n)/24 dev eth0"
    with (
        bare.broken("n1", *map(address.format, ("add", "del"))),
        bare.broken("n2", *map(address.format, ("add", "del"))),
    ):
        init(bare, home, "first,second", "--network", "198.19.0.0/24")
        dry = bare.provision("--dry-run", "--only", "hosts", inventory=home / "inventory.yml", env={"HOME": str(home)})
    diffs = "\n".join(change["diff"] for change in dry.json["changes"])
    assert "+198.19.0.11 first n1" in diffs and "+198.19.0.12 second n2" in diffs


def test_exec_shows_equal_output_once(bare):
    def execute(*arguments, **more):
        return bare.command("exec", "-i", bare.inventory, *arguments, **more).stdout

    assert execute("--", "printf", "%s\n", "a b", "$c [bold]") == "n1, n2:\na b\n$c [bold]\n"
    assert execute("--user", "admin", "--limit", "n2", "id -un") == "n2:\nadmin\n"
    assert execute("uname -n >&2; [ $(uname -n) = n1 ]", status=1) == "n1:\nn1\n\nn2 (status 1):\nn2\n"
    assert execute("--timeout", "1", "echo so far; sleep 4321", status=1) == "n1, n2 (timed out):\nso far\n"
    assert bare.everywhere("cat /proc/[0-9]*/comm | grep -c ^sleep", status=1) == ["0", "0"]


def test_a_login_that_pam_refuses_is_not_blamed_on_the_key(bare, home):
    with bare.broken("n1", "touch /run/nologin", "rm /run/nologin"):
        assert "/run/nologin" in init(bare, home, "198.18.0.11", *by_key(bare), status=1).stdout
